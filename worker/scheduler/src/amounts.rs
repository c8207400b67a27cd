//! Resources as whole numbers, for sums that are taken once per pod and node.

use bulkhead_runtime::Name;
use bulkhead_views::quantity::Quantity;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

/// CPU is in thousandths, and the rest in units. No sum of them can overflow.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts {
    cpu: i128,
    memory: i128,
    /// Sorted, and without zeros: a pod can name any number of resources.
    others: Vec<(Name, i128)>,
}

impl Amounts {
    pub fn get(&self, resource: &str) -> i128 {
        match resource {
            CPU => self.cpu,
            MEMORY => self.memory,
            _ => self.position(resource).map_or(0, |at| self.others[at].1),
        }
    }

    /// Those that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i128)> {
        let others = self.others.iter().map(|(name, amount)| (name.as_str(), *amount));
        [(CPU, self.cpu), (MEMORY, self.memory)].into_iter().chain(others).filter(|(_, amount)| *amount != 0)
    }

    pub fn add(&mut self, other: &Self, times: i64) {
        other.iter().for_each(|(resource, amount)| self.add_to(resource, amount * i128::from(times)));
        self.others.retain(|(_, sum)| *sum != 0);
    }

    fn add_to(&mut self, resource: &str, amount: i128) {
        match resource {
            CPU => self.cpu += amount,
            MEMORY => self.memory += amount,
            _ => match self.position(resource) {
                Ok(at) => self.others[at].1 += amount,
                Err(at) => self.others.insert(at, (resource.into(), amount)),
            },
        }
    }

    fn position(&self, resource: &str) -> Result<usize, usize> {
        self.others.binary_search_by(|(name, _)| name.as_str().cmp(resource))
    }
}

impl<'a> FromIterator<(&'a str, Quantity)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(quantities: I) -> Self {
        let mut amounts = Self::default();
        for (resource, quantity) in quantities {
            let amount = if resource == CPU {
                quantity.millis().into()
            } else {
                quantity.units().min(i64::MAX.into())
            };
            // A status is not validated, and a negative amount there must not make room.
            if amount > 0 {
                amounts.add_to(resource, amount);
            }
        }
        amounts
    }
}
