//! What a selector sees: the variable `device`, and Kubernetes' functions on quantities and versions.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use bulkhead_runtime::Name;
use bulkhead_views::quantity::Quantity;
use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelDouble, CelInt, CelMap, CelMapKey, CelString, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};

use crate::views::devices::{Attribute, Device};

type Boxed = Box<dyn Val>;

pub fn variable(driver: &str, device: &Device) -> Boxed {
    let attribute = |Attribute { int, bool, string, version }: &Attribute| -> Option<Boxed> {
        Some(match (int, bool, string) {
            (Some(number), ..) => Box::new(CelInt::from(*number)),
            (_, Some(truth), _) => Box::new(CelBool::from(*truth)),
            (.., Some(words)) => text(words),
            _ => Box::new(Version(version.as_ref()?.parse().ok()?)),
        })
    };
    let attributes = device.attributes.iter().filter_map(|(name, value)| Some((name, attribute(value)?)));
    let capacity = device.capacity.iter().map(|(name, it)| (name, Box::new(Amount(it.value)) as Boxed));
    Box::new(map([
        ("driver", text(driver)),
        ("attributes", Domains::of(driver, attributes)),
        ("capacity", Domains::of(driver, capacity)),
        // Devices that allow them are never offered.
        ("allowMultipleAllocations", Box::new(CelBool::from(false))),
    ]))
}

fn text(text: &str) -> Boxed {
    Box::new(CelString::from(text.to_owned()))
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Boxed)>) -> CelMap<'static> {
    let entries = entries.into_iter().map(|(key, value)| (CelMapKey::from(key.to_owned()), value));
    entries.collect::<HashMap<_, _>>().into()
}

/// A map in which every unknown domain has an empty map.
#[derive(Debug)]
struct Domains(Boxed);

impl Domains {
    /// A name without a domain is in its driver's.
    fn of<'a>(driver: &'a str, values: impl Iterator<Item = (&'a Name, Boxed)>) -> Boxed {
        let mut domains = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in values {
            let (domain, name) = name.split_once('/').unwrap_or((driver, name));
            domains.entry(domain).or_default().push((name, value));
        }
        let inner = domains.into_iter().map(|(domain, values)| (domain, Box::new(map(values)) as Boxed));
        Box::new(Self(Box::new(map(inner))))
    }
}

impl Val for Domains {
    fn get_type(&self) -> &Type {
        self.0.get_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)> {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self(self.0.clone()))
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError> {
        let found = self.0.as_indexer().and_then(|map| map.get(domain).ok());
        Ok(found.unwrap_or_else(|| CowVal::owned(CelMap::default())))
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        self.get(domain).map(CowVal::into_owned)
    }
}

#[derive(Clone, Debug)]
struct Amount(Quantity);

#[derive(Clone, Debug)]
struct Version(semver::Version);

/// Makes a type a CEL value that is ordered by `$order`.
macro_rules! ordered_value {
    ($value:ident, $name:literal, $order:path) => {
        impl StaticVal for $value {}

        impl Val for $value {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = Type::simple_type(Kind::Opaque, $name);
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>().is_some_and(|other| self.order(other).is_eq())
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl $value {
            fn order(&self, other: &Self) -> Ordering {
                $order(&self.0, &other.0)
            }

            fn declare(env: &mut Env) -> Result<(), DeclarationError> {
                fn compare_to(this: &$value, other: &$value) -> CelInt {
                    (this.order(other) as i64).into()
                }
                fn is_greater_than(this: &$value, other: &$value) -> CelBool {
                    this.order(other).is_gt().into()
                }
                fn is_less_than(this: &$value, other: &$value) -> CelBool {
                    this.order(other).is_lt().into()
                }
                env.add_type(Self::cel_type().to_owned())?;
                add_member_overload!(env, fn compare_to: ($value, $value) -> CelInt)?;
                add_member_overload!(env, fn is_greater_than: ($value, $value) -> CelBool)?;
                add_member_overload!(env, fn is_less_than: ($value, $value) -> CelBool)
            }
        }
    };
}

ordered_value!(Amount, "kubernetes.Quantity", Quantity::cmp);
ordered_value!(Version, "kubernetes.Semver", semver::Version::cmp_precedence);

pub fn library(env: &mut Env) -> Result<(), DeclarationError> {
    Amount::declare(env)?;
    Version::declare(env)?;
    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)?;
    add_member_overload!(env, fn add: (Amount, Amount) -> Amount)?;
    add_overload!(env, fn version: (CelString) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)
}

fn quantity(text: &CelString<'_>) -> Result<Amount, ExecutionError> {
    text.inner().parse().map(Amount).map_err(|error| ExecutionError::function_error("quantity", error))
}

fn is_quantity(text: &CelString<'_>) -> CelBool {
    quantity(text).is_ok().into()
}

fn is_integer(amount: &Amount) -> CelBool {
    as_integer(amount).is_ok().into()
}

fn as_integer(Amount(amount): &Amount) -> Result<CelInt, ExecutionError> {
    let whole = i64::try_from(amount.units()).ok().filter(|units| Quantity::from_units(*units) == *amount);
    whole.map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "it is no integer"))
}

fn as_approximate_float(Amount(amount): &Amount) -> CelDouble {
    let is_huge = amount.millis().abs() == i64::MAX;
    (if is_huge { amount.units() as f64 } else { amount.millis() as f64 / 1e3 }).into()
}

fn add(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0 + other.0)
}

fn version(text: &CelString<'_>) -> Result<Version, ExecutionError> {
    text.inner().parse().map(Version).map_err(|error| ExecutionError::function_error("semver", error))
}

fn is_semver(text: &CelString<'_>) -> CelBool {
    version(text).is_ok().into()
}

fn major(version: &Version) -> CelInt {
    version.0.major.cast_signed().into()
}

fn minor(version: &Version) -> CelInt {
    version.0.minor.cast_signed().into()
}

fn patch(version: &Version) -> CelInt {
    version.0.patch.cast_signed().into()
}
