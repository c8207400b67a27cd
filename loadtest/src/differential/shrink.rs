//! Makes scripts shorter while they still show their difference. A round of plays takes as long for many
//! candidates as for one, so all of them are tried at once.

use anyhow::Result;

use super::script::{Script, Step};

/// How often the candidates of the last round are played. After one take, the shortest would be the luckiest.
pub const TAKES: usize = 2;

/// Something that a script can do without.
#[derive(Clone, PartialEq)]
enum Part {
    Step(usize),
    /// One of the settings with which a step creates its object.
    Setting(usize, String),
}

/// A shorter script, and the number of the script that it comes from.
pub struct Candidate {
    pub origin: usize,
    pub script: Script,
}

/// One pass of two rounds: the first leaves out each part alone, and the second many of those that were not missed.
/// `shows` plays candidates the given number of times, and says which of them still show their difference.
pub async fn shrink(
    scripts: &mut [Script],
    mut shows: impl AsyncFnMut(&[Candidate], usize) -> Result<Vec<bool>>,
) -> Result<()> {
    let numbered = || scripts.iter().enumerate();
    let singles: Vec<_> = numbered()
        .flat_map(|(origin, script)| parts(script).into_iter().map(move |part| (origin, part)))
        .collect();
    let candidate =
        |origin: usize, parts: &[Part]| Candidate { origin, script: without(&scripts[origin], parts) };
    let candidates: Vec<_> =
        singles.iter().map(|(origin, part)| candidate(*origin, std::slice::from_ref(part))).collect();
    let mut spare = vec![Vec::new(); scripts.len()];
    for ((origin, part), still_shows) in singles.into_iter().zip(shows(&candidates, 1).await?) {
        if still_shows {
            spare[origin].push(part);
        }
    }

    let mut candidates = Vec::new();
    for (origin, spare) in spare.iter().enumerate() {
        candidates.extend(combinations(spare).iter().map(|parts| candidate(origin, parts)));
    }
    let verdicts = shows(&candidates, TAKES).await?;
    for (Candidate { origin, script }, still_shows) in candidates.into_iter().zip(verdicts) {
        if still_shows && parts(&script).len() < parts(&scripts[origin]).len() {
            scripts[origin] = script;
        }
    }
    Ok(())
}

fn parts(script: &Script) -> Vec<Part> {
    let mut parts: Vec<_> = (0..script.0.len()).map(Part::Step).collect();
    for (number, step) in script.0.iter().enumerate() {
        if let Step::Create { with, .. } = step {
            parts.extend(with.keys().map(|field| Part::Setting(number, field.clone())));
        }
    }
    parts
}

/// Parts that are each spare may not be so together, as when either of two steps would do. So besides all of them
/// there are all but one step, and ever fewer.
fn combinations(spare: &[Part]) -> Vec<Vec<Part>> {
    let all_but = |kept: &Part| spare.iter().filter(|part| *part != kept).cloned().collect();
    let steps = spare.iter().filter(|part| matches!(part, Part::Step(_)));
    let lengths =
        std::iter::successors(Some(spare.len()), |length| Some(length / 2)).take_while(|&it| it > 0);
    lengths.map(|length| spare[..length].to_vec()).chain(steps.map(all_but)).collect()
}

fn without(script: &Script, parts: &[Part]) -> Script {
    let kept =
        script.0.iter().cloned().enumerate().filter(|(number, _)| !parts.contains(&Part::Step(*number)));
    let trimmed = kept.map(|(number, mut step)| {
        if let Step::Create { with, .. } = &mut step {
            with.retain(|field, _| !parts.contains(&Part::Setting(number, field.clone())));
        }
        step
    });
    Script(trimmed.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shrunk(text: &str, shows: impl Fn(&str) -> bool) -> Script {
        let mut scripts = [Script::parse(text).unwrap()];
        let judge = async |candidates: &[Candidate], _: usize| {
            Ok(candidates.iter().map(|it| shows(&it.script.to_string())).collect())
        };
        shrink(&mut scripts, judge).await.unwrap();
        scripts[0].clone()
    }

    #[tokio::test]
    async fn only_the_steps_and_settings_that_matter_are_left() {
        let text = "[{do: admit}, {do: create, object: pods/a, with: {/a: 1, /b: 2}}, {do: move-shard}, {do: api-goes}]";
        let script = shrunk(text, |text| text.contains("/b") && text.contains("api-goes")).await;
        let expected = "[{do: create, object: pods/a, with: {/b: 2}}, {do: api-goes}]";
        assert_eq!(script, Script::parse(expected).unwrap());
    }

    #[tokio::test]
    async fn of_two_steps_that_would_each_do_one_is_left() {
        let text = "[{do: admit}, {do: move-shard}, {do: admit}, {do: api-goes}]";
        assert_eq!(shrunk(text, |text| text.contains("admit")).await, Script(vec![Step::Admit]));
    }
}
