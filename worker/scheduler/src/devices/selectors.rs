//! Compiles and evaluates the CEL expressions that choose devices.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use bulkhead_support::stack::on_large_stack;
use cel::{Context, DeclarationError, Env, IdedExpr, RuntimeOptions, Value, extensions};
use parking_lot::Mutex;

use super::cel_values;
use crate::views::devices::Device;

/// Parsing, evaluating and even dropping an expression recurse. The apiserver allows 10 KiB of it.
const DEEPEST_SYNTAX: u16 = 32;
const MOST_NODES: u64 = 2000;
/// Over all the loops of one evaluation. A device has 32 attributes at most.
const MOST_ITERATIONS: u64 = 10_000;
const MOST_KEPT: usize = 256;

static ENV: LazyLock<Arc<Env>> =
    LazyLock::new(|| environment().expect("no function is declared twice").into());

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    for library in [
        extensions::bindings,
        extensions::lists,
        extensions::sets,
        extensions::strings,
        extensions::two_var_comprehensions,
        cel_values::library,
    ] {
        env.add_extension(library)?;
    }
    Ok(env)
}

#[derive(Clone)]
pub struct Program(Arc<IdedExpr>);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("CEL runtime error: {0}")]
    Runtime(String),
    #[error("its result is not a bool")]
    NoVerdict,
}

/// The pods of a workload have the same selectors.
#[derive(Default)]
pub struct Programs(Mutex<HashMap<String, Option<Program>>>);

impl Programs {
    /// `None` if it is too large or too deep, or has syntax that is not known here.
    pub fn compile(&self, expression: &str) -> Option<Program> {
        let mut known = self.0.lock();
        if known.len() >= MOST_KEPT && !known.contains_key(expression) {
            known.clear();
        }
        let parse = || {
            let parser = ENV.parser().max_recursion_depth(DEEPEST_SYNTAX);
            let (tree, source) = parser.parse_with_source_info(expression).ok()?;
            source.offset_for(MOST_NODES).is_none().then(|| Program(tree.into()))
        };
        known.entry(expression.to_owned()).or_insert_with(|| on_large_stack(parse)?).clone()
    }
}

/// Whether all of them choose the device. A failure comes with the position of its program.
pub fn all_choose(programs: &[Program], driver: &str, device: &Device) -> Result<bool, (usize, Failure)> {
    if programs.is_empty() {
        return Ok(true);
    }
    let evaluate = || {
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_as_val("device", cel_values::variable(driver, device));
        for (at, Program(tree)) in programs.iter().enumerate() {
            match context.resolve(tree) {
                Ok(Value::Bool(true)) => {}
                Ok(Value::Bool(false)) => return Ok(false),
                Ok(_) => return Err((at, Failure::NoVerdict)),
                Err(error) => return Err((at, Failure::Runtime(error.to_string()))),
            }
        }
        Ok(true)
    };
    on_large_stack(evaluate).unwrap_or_else(|| Err((0, Failure::Runtime("it could not be evaluated".into()))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(expression: &str) -> Option<Result<bool, String>> {
        let device = json!({
            "attributes": {"model": {"string": "a100"}, "pci.io/root": {"int": 3}, "firmware": {"version": "1.10.0+x"}},
            "capacity": {"memory": {"value": "40Gi"}},
        });
        let program = Programs::default().compile(expression)?;
        let verdict = all_choose(&[program], "gpu.io", &serde_json::from_value(device).unwrap());
        Some(verdict.map_err(|(_, failure)| failure.to_string()))
    }

    #[test]
    fn a_selector_sees_the_device_as_under_kube_scheduler() {
        for expression in [
            "device.driver == 'gpu.io' && device.attributes['pci.io'].root > 2",
            "cel.bind(gpu, device.attributes['gpu.io'], gpu.model.upperAscii().matches('^A[0-9]+$'))",
            "!('model' in device.attributes['absent.io']) && !('absent.io' in device.attributes)",
            "!has(device.attributes['gpu.io'].absent) && device.attributes['x.io'].?a.orValue(1) == 1",
            "device.attributes.exists(domain, domain == 'pci.io') && size(device.capacity) == 1",
            "device.capacity['gpu.io'].memory.compareTo(quantity('40960Mi')) == 0",
            "device.capacity['gpu.io'].memory.isGreaterThan(quantity('40G')) && quantity('1k').asInteger() == 1000",
            "device.attributes['gpu.io'].firmware.isGreaterThan(semver('1.9.0'))",
            "device.attributes['gpu.io'].firmware == semver('1.10.0') && semver('1.2.3').minor() == 2",
        ] {
            assert_eq!(verdict(expression), Some(Ok(true)), "{expression}");
            assert_eq!(verdict(&format!("!({expression})")), Some(Ok(false)), "{expression}");
        }
    }

    #[test]
    fn what_cannot_be_judged_chooses_nothing() {
        let endless =
            (0..5).fold("true".to_owned(), |inner, _| format!("[1,2,3,4,5,6,7,8,9].all(a, {inner})"));
        for expression in ["device.attributes['gpu.io'].absent", "device.driver", "url('x') == 1", &endless] {
            assert!(matches!(verdict(expression), Some(Err(_))), "{expression}");
        }
        for expression in ["(".repeat(4000) + "true" + &")".repeat(4000), "1+".repeat(4000) + "1 > 0"] {
            assert_eq!(verdict(&expression), None);
        }
    }
}
