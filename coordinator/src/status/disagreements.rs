//! Workers that were started differently, so that what a namespace gets depends on who owns it.

use std::collections::{BTreeMap, BTreeSet};

use crate::member_id::MemberId;
use crate::members::Members;
use crate::table::Table;

/// One warning for each flag. Only digests are known here, so no value can leak.
pub fn differing_settings(members: &Members) -> Vec<String> {
    let workers = members.by_name();
    let settings =
        || workers.iter().filter_map(|(name, (_, it))| Some((*name, it.live_report()?.settings.as_ref()?)));
    let flags: BTreeSet<_> = settings().flat_map(|(_, digests)| digests.keys()).collect();
    let warning = |flag: &String| {
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        settings().for_each(|(name, digests)| by_value.entry(digests.get(flag)).or_default().push(name));
        let mut camps: Vec<_> = by_value.into_values().collect();
        camps.sort_by_key(|names| (std::cmp::Reverse(names.len()), names[0]));
        let camps: Vec<_> = camps.iter().map(|names| names.join(", ")).collect();
        let (most, others) = camps.split_first().filter(|(_, others)| !others.is_empty())?;
        Some(format!(
            "workers disagree on --{flag}, so what is written depends on who owns a shard: one setting on {most}; another on {}",
            others.join("; another on ")
        ))
    };
    flags.into_iter().filter_map(warning).collect()
}

/// A shard gets the controllers of its owner, so one that some workers lack runs only in a part of the cluster.
pub fn uneven_controllers(table: &Table, members: &Members) -> Vec<String> {
    let sets: BTreeSet<&Vec<String>> =
        members.live().map(|(_, member)| &member.profile.controllers).collect();
    let uneven: BTreeSet<_> =
        sets.iter().copied().flatten().filter(|name| sets.iter().any(|set| !set.contains(name))).collect();
    let mut by_workers = BTreeMap::<Vec<MemberId>, Vec<&str>>::new();
    for name in uneven {
        let lacking = members.live().filter(|(_, member)| !member.profile.controllers.contains(name));
        by_workers.entry(lacking.map(|(id, _)| id).collect()).or_default().push(name);
    }
    let warning = |(workers, controllers): (Vec<MemberId>, Vec<&str>)| {
        let shards =
            table.rows.iter().filter(|row| row.owner.is_some_and(|owner| workers.contains(&owner))).count();
        let names: Vec<_> = workers.iter().filter_map(|id| members.name(Some(*id))).collect();
        format!(
            "workers run different controllers: {} is missing on {}, whose shards ({shards}) go without",
            controllers.join(", "),
            names.join(", ")
        )
    };
    by_workers.into_iter().map(warning).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use bulkhead_model::ids::IncarnationId;
    use bulkhead_protocol::{Profile, Report};

    use super::*;
    use crate::members::Member;

    fn member(name: &str, controllers: &[&str], settings: Option<&[(&str, u64)]>) -> Member {
        let controllers = controllers.iter().map(|&name| name.into()).collect();
        let settings = settings.map(|all| all.iter().map(|&(flag, digest)| (flag.into(), digest)).collect());
        Member {
            incarnation: IncarnationId::random(),
            profile: Profile { name: name.into(), controllers, ..Profile::default() }.into(),
            lease: Duration::ZERO,
            report: Some(Arc::new(Report { settings, ..Report::default() })),
            farewell: None,
        }
    }

    #[test]
    fn a_flag_on_which_workers_disagree_is_named_with_them() {
        let usual = [("cluster-cidr", 1), ("root-ca-file", 2)];
        let workers = [("a", Some(&usual[..])), ("b", Some(&usual[..])), ("silent", None)];
        let mut members =
            Members((0..).map(MemberId).zip(workers.map(|(name, it)| member(name, &[], it))).collect());
        assert_eq!(differing_settings(&members), [""; 0]);
        members.0.insert(MemberId(8), member("c", &[], Some(&[("cluster-cidr", 1), ("root-ca-file", 3)])));
        members.0.insert(MemberId(9), member("d", &[], Some(&[("cluster-cidr", 1)])));
        let warning = "workers disagree on --root-ca-file, so what is written depends on who owns a shard: \
            one setting on a, b; another on c; another on d";
        assert_eq!(differing_settings(&members), [warning]);
    }

    #[test]
    fn a_controller_that_some_workers_lack_is_named_with_them() {
        let mut table = Table::found(None);
        table.rows[0].owner = Some(MemberId(1));
        let mut members = Members([(MemberId(1), member("old", &["job"], None))].into());
        assert_eq!(uneven_controllers(&table, &members), [""; 0]);
        members.0.insert(MemberId(2), member("new", &["job", "website"], None));
        assert_eq!(
            uneven_controllers(&table, &members),
            ["workers run different controllers: website is missing on old, whose shards (1) go without"]
        );
    }
}
