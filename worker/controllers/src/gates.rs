//! `--feature-gates`.

use bulkhead_model::features::{Gates, changes_controllers};
use bulkhead_support::flags;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct GateFlags {
    /// Overrides the apiserver's feature gates, as in `HPAScaleToZero=true,DRADeviceTaints=false`
    #[arg(long, value_name = "VALUE", value_parser = gates)]
    feature_gates: Vec<Gates>,
}

fn gates(text: &str) -> Result<Gates, String> {
    let gate = |item: &str| {
        let read =
            item.split_once('=').and_then(|(name, value)| Some((name, flags::boolean(value.trim()).ok()?)));
        let (name, is_on) =
            read.ok_or_else(|| format!("expected NAME=true or NAME=false, and not {item:?}"))?;
        Ok((name.trim().trim_start_matches("kube:").to_owned(), is_on))
    };
    text.split(',').filter(|item| !item.trim().is_empty()).map(gate).collect()
}

impl GateFlags {
    /// Those that change controllers, and the others.
    pub fn split(&self) -> (Gates, Gates) {
        self.feature_gates
            .iter()
            .flatten()
            .map(|(name, is_on)| (name.clone(), *is_on))
            .partition(|(name, _)| changes_controllers(name))
    }
}

#[cfg(test)]
mod tests {
    use crate::Settings;

    #[test]
    fn the_last_value_counts_and_idle_gates_are_named() {
        let flags = [
            "--feature-gates=kube:HPAScaleToZero=true, WatchList=true,",
            "--feature-gates=HPAScaleToZero=false",
        ];
        let settings = Settings::parse(flags).unwrap();
        assert_eq!(settings.select().feature_gates, [("HPAScaleToZero".into(), false)].into());
        assert!(settings.warning().unwrap().contains("WatchList"));
        assert!(Settings::parse(["--feature-gates=HPAScaleToZero"]).is_err());
    }
}
