//! CEL's types, as far as they can be told from a schema.

use std::fmt;
use std::rc::Rc;

use super::schemas::{Document, Schema, Values};
use super::view::Triple;

/// No published kind nests references and containers more deeply between two objects.
const DEEPEST: usize = 16;

#[derive(Clone)]
pub enum Type<'a> {
    /// Anything, or something that is not modelled here.
    Dyn,
    Bool,
    Int,
    Double,
    String,
    List(Rc<Type<'a>>),
    /// With the type of its values. Its keys are strings.
    Map(Rc<Type<'a>>),
    Optional(Rc<Type<'a>>),
    Object(&'a Document, &'a Schema),
}

impl<'a> Type<'a> {
    pub fn of_kind(document: &'a Document, kind: Triple<'_>) -> Option<Self> {
        Some(Self::of(document, document.of_kind(kind)?, DEEPEST))
    }

    /// Whatever stock may read in more than one way is dynamic, so that nothing is said against it.
    fn of(document: &'a Document, schema: &'a Schema, depth: usize) -> Self {
        let inner =
            |schema| depth.checked_sub(1).map_or(Self::Dyn, |depth| Self::of(document, schema, depth));
        match (schema.shape.as_str(), &schema.additional_properties) {
            ("", _) => document.behind(schema).map_or(Self::Dyn, inner),
            ("boolean", _) => Self::Bool,
            ("integer", _) => Self::Int,
            ("number", _) => Self::Double,
            ("string", _) if schema.format.is_empty() => Self::String,
            ("array", _) => Self::list_of(schema.items.as_deref().map_or(Self::Dyn, inner)),
            ("object", Some(Values::Of(values))) => Self::Map(inner(values).into()),
            ("object", None) if !schema.keeps_unknown_fields && !schema.properties.is_empty() => {
                Self::Object(document, schema)
            }
            _ => Self::Dyn,
        }
    }

    pub fn list_of(item: Self) -> Self {
        Self::List(item.into())
    }

    pub fn is_dyn(&self) -> bool {
        matches!(self, Self::Dyn)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Double)
    }

    /// Whether nothing shows that they differ. Objects are not told apart.
    pub fn fits(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dyn, _) | (_, Self::Dyn) => true,
            (Self::List(a), Self::List(b))
            | (Self::Map(a), Self::Map(b))
            | (Self::Optional(a), Self::Optional(b)) => a.fits(b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// What a value is that may be either.
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::List(a), Self::List(b)) => Self::list_of(Self::clone(&a).join(Self::clone(&b))),
            (Self::Map(a), Self::Map(b)) => Self::Map(Self::clone(&a).join(Self::clone(&b)).into()),
            (Self::Object(document, a), Self::Object(_, b)) if std::ptr::eq(a, b) => {
                Self::Object(document, a)
            }
            (same @ (Self::Bool | Self::Int | Self::Double | Self::String), other)
                if !other.is_dyn() && same.fits(&other) =>
            {
                same
            }
            _ => Self::Dyn,
        }
    }

    /// `None` if it has no such field.
    pub fn field(&self, name: &str) -> Option<Self> {
        match self {
            Self::Dyn => Some(Self::Dyn),
            Self::Map(values) => Some(Self::clone(values)),
            Self::Optional(inner) => Some(Self::Optional(inner.field(name)?.into())),
            Self::Object(document, schema) => {
                let property =
                    schema.properties.get(name).or_else(|| schema.properties.get(unescaped(name).as_str()));
                property.map(|property| Self::of(document, property, DEEPEST))
            }
            _ => None,
        }
    }
}

/// Kubernetes spells out what is not allowed in an identifier, and puts reserved words between double underscores.
fn unescaped(name: &str) -> String {
    let spelt = [("__dot__", "."), ("__dash__", "-"), ("__slash__", "/"), ("__underscores__", "__")];
    match spelt.iter().fold(name.to_owned(), |name, (escape, text)| name.replace(escape, text)) {
        same if same == name => name.trim_matches('_').to_owned(),
        plain => plain,
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn => f.write_str("dyn"),
            Self::Bool => f.write_str("bool"),
            Self::Int => f.write_str("int"),
            Self::Double => f.write_str("double"),
            Self::String => f.write_str("string"),
            Self::List(item) => write!(f, "list({item})"),
            Self::Map(values) => write!(f, "map(string, {values})"),
            Self::Optional(inner) => write!(f, "optional_type({inner})"),
            Self::Object(..) => f.write_str("object"),
        }
    }
}
