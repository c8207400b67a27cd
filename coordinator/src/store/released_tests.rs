//! What earlier releases stored must open whole. A fixture has a line for each key of a real etcd: the key, the revision
//! that created it, and its value.

use bulkhead_protocol::Report;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::format::{
    Key, Keys, MemberRecord, SeatRecord, TableParts, VERSION, changed_parts, decode, encode,
};
use crate::member_id::MemberId;
use crate::members::{Member, Members};
use crate::status::ShardState;

/// `bulkhead dev`, after a `pin`, a `drain` and a `move`.
const OF_659CADE: &str = include_str!("fixtures/659cade.tsv");

/// Whether `newer` has all that `older` has.
fn keeps(newer: &Value, older: &Value) -> bool {
    match older.as_object() {
        Some(fields) => fields.iter().all(|(name, value)| newer.get(name).is_some_and(|it| keeps(it, value))),
        None => newer == older,
    }
}

fn read_whole<T: Serialize + DeserializeOwned>(stored: &str) -> T {
    let value: T = decode(b"key", stored.as_bytes()).unwrap();
    let [newer, older] =
        [&encode(&value), stored.as_bytes()].map(|json| serde_json::from_slice(json).unwrap());
    assert!(keeps(&newer, &older), "{newer} has lost something of {older}");
    value
}

#[test]
fn what_release_659cade_stored_opens_whole() {
    let keys = Keys::new("/bulkhead");
    let (mut parts, mut stored_parts, mut members) = (TableParts::default(), Vec::new(), Members::default());
    for line in OF_659CADE.lines() {
        let [key, created, value] = Vec::from_iter(line.splitn(3, '\t'))[..] else { panic!("{line}") };
        let id = MemberId(created.parse().unwrap());
        match keys.classify(key) {
            Key::Format => assert_eq!(value, VERSION.to_string()),
            Key::Seat => drop(read_whole::<SeatRecord>(value)),
            Key::Table(part) => {
                parts.set(key.as_bytes(), part, Some(value.as_bytes())).unwrap();
                stored_parts.push((part.to_owned(), value.as_bytes().to_vec()));
            }
            Key::Member(incarnation) => {
                let record: MemberRecord = read_whole(value);
                let (lease, profile) = (record.lease(), record.profile.into());
                members.0.insert(
                    id,
                    Member { incarnation, profile, lease, report: None, farewell: record.farewell },
                );
            }
            Key::Report(_) => {
                members.0.get_mut(&id).unwrap().report = Some(read_whole::<Report>(value).into())
            }
            Key::Relay(_) | Key::Newer(_) | Key::Other => panic!("{key} is not understood"),
        }
    }
    let table = parts.assemble(&keys).unwrap().unwrap();
    let written = changed_parts(None, &table);
    assert!(stored_parts.len() == 66 && stored_parts.iter().all(|part| written.contains(part)));

    assert_eq!(table.policy.pins, [("default".to_owned(), "worker-1".to_owned())].into());
    assert_eq!(table.policy.cordons, ["worker-2".to_owned()].into());
    assert_eq!(table.rows.iter().filter(|row| row.by_hand).count(), 1);
    assert_eq!(ShardState::Active.count(&table, &members), table.rows.len());
    assert_eq!(members.live().filter(|(_, member)| member.is_healthy()).count(), 3);
}
