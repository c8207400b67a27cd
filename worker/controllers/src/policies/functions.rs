//! What CEL's operators and its common functions take and give.

use cel::common::ast::operators as op;

use super::types::Type;

pub enum Verdict<'a> {
    Gives(Type<'a>),
    NoOverload,
    Unknown,
}

/// A receiver comes first among the `arguments`.
pub fn apply<'a>(function: &str, arguments: &[Type<'a>]) -> Verdict<'a> {
    use Type::{Bool, Double, Dyn, Int, List, Map, Object, Optional, String};

    let all_are = |wanted: &Type<'a>| arguments.iter().all(|argument| argument.fits(wanted));
    let is_ordered = |it: &Type<'_>| matches!(it, Dyn | Bool | Int | Double | String);
    let is_numeric = |it: &Type<'_>| it.is_dyn() || it.is_number();
    let (fits, result) = match (function, arguments) {
        (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE, _) => {
            (all_are(&Bool), Bool)
        }
        (op::EQUALS | op::NOT_EQUALS, [a, b]) => (a.fits(b), Bool),
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [a, b]) => {
            (is_ordered(a) && is_ordered(b) && (a.fits(b) || (a.is_number() && b.is_number())), Bool)
        }
        (op::ADD, [a, b]) => {
            let adds = |it: &Type<'_>| is_numeric(it) || matches!(it, String | List(_));
            (adds(a) && adds(b) && a.fits(b), a.clone().join(b.clone()))
        }
        (op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, [a, b]) => {
            (is_numeric(a) && is_numeric(b) && a.fits(b), a.clone().join(b.clone()))
        }
        (op::NEGATE, [a]) => (is_numeric(a), a.clone()),
        (op::CONDITIONAL, [test, a, b]) => (test.fits(&Bool) && a.fits(b), a.clone().join(b.clone())),
        (op::IN, [item, List(items)]) => (item.fits(items), Bool),
        (op::IN, [key, Map(_)]) => (key.fits(&String), Bool),
        (op::IN, [_, other]) => (other.is_dyn(), Bool),
        (op::INDEX | op::OPT_INDEX, [whole, index]) => {
            let (whole, is_optional) = match whole {
                Optional(inner) => (&**inner, true),
                whole => (whole, function == op::OPT_INDEX),
            };
            let (fits, item) = match whole {
                List(item) => (index.fits(&Int), Type::clone(item)),
                Map(item) => (index.fits(&String), Type::clone(item)),
                other => (other.is_dyn(), Dyn),
            };
            (fits, if is_optional { Optional(item.into()) } else { item })
        }
        ("size", [of]) => (matches!(of, Dyn | String | List(_) | Map(_)), Int),
        ("contains" | "startsWith" | "endsWith" | "matches", [_, _]) => (all_are(&String), Bool),
        ("lowerAscii" | "upperAscii" | "trim", [_]) | ("replace", [_, _, _]) => (all_are(&String), String),
        ("split", [_, _]) => (all_are(&String), Type::list_of(String)),
        ("join", [list, ..]) => (list.fits(&Type::list_of(String)), String),
        ("quantity" | "isQuantity" | "url" | "isURL" | "isIP" | "isCIDR" | "cidr", [text]) => {
            (text.fits(&String), Dyn)
        }
        ("string" | "int" | "double", [from]) => {
            let result = [("string", String), ("int", Int), ("double", Double)]
                .into_iter()
                .find(|(name, _)| *name == function);
            (
                !matches!(from, List(_) | Map(_) | Object(..) | Optional(_)),
                result.map_or(Dyn, |(_, result)| result),
            )
        }
        ("dyn" | "type", [_]) => (true, Dyn),
        ("hasValue", [of]) => (matches!(of, Dyn | Optional(_)), Bool),
        ("value", [Optional(inner)]) => (true, Type::clone(inner)),
        ("orValue", [Optional(inner), other]) => (inner.fits(other), Type::clone(inner).join(other.clone())),
        _ => return Verdict::Unknown,
    };
    if fits { Verdict::Gives(result) } else { Verdict::NoOverload }
}
