use bytes::BytesMut;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn int(number: u64, value: i64) -> Vec<u8> {
    [varint(number << 3), varint(value.cast_unsigned())].concat()
}

fn text(number: u64, value: &str) -> Vec<u8> {
    message(number, &[value.into()])
}

fn message(number: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    let bytes = fields.concat();
    [varint(number << 3 | 2), varint(bytes.len() as u64), bytes].concat()
}

fn document(kind: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    [b"k8s\0".to_vec(), message(1, &[text(1, "v1"), text(2, kind)]), message(2, fields), text(3, "")].concat()
}

fn pod(name: &str) -> Vec<Vec<u8>> {
    let label = |key, value| message(11, &[text(1, key), text(2, value)]);
    let metadata = [
        text(1, name),
        text(2, ""),
        text(3, "shop"),
        text(6, "42"),
        message(8, &[int(1, 86_400)]),
        int(10, 0),
        label("a", "1"),
        label("b", ""),
        text(17, "managed fields"),
    ];
    let volume = message(1, &[text(1, "data"), message(2, &[message(10, &[text(1, "claim"), int(2, 0)])])]);
    let limits = message(8, &[message(1, &[text(1, "cpu"), message(2, &[text(1, "100m")])])]);
    let spec =
        [volume, message(2, &[text(1, "x"), limits]), message(2, &[text(1, "y")]), int(25, -5), int(999, 1)];
    let condition = message(2, &[text(1, "Ready"), message(3, &[])]);
    vec![message(1, &metadata), message(2, &spec), message(3, &[text(1, "Running"), condition])]
}

#[test]
fn a_message_reads_as_its_json_would() {
    let document = document("Pod", &pod("web"));
    let object = Object::open(&document).unwrap();
    assert_eq!(object.identity(), Ok(Identity { name: "web".into(), namespace: "shop", version: "42" }));
    let expected = json!({
        "metadata": {
            "name": "web", "namespace": "shop", "resourceVersion": "42", "creationTimestamp": "1970-01-02T00:00:00Z",
            "deletionGracePeriodSeconds": 0, "labels": {"a": "1", "b": ""},
        },
        "spec": {
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "claim"}}],
            "containers": [{"name": "x", "resources": {"limits": {"cpu": "100m"}}}, {"name": "y"}],
            "priority": -5,
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "lastProbeTime": null}]},
    });
    assert_eq!(object.decode::<Value>(), Ok(expected));
}

#[test]
fn a_typed_reader_gets_the_fields_that_it_names() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Phase {
        Running,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Condition {
        #[serde(rename = "lastProbeTime")]
        probed: Option<String>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Status {
        phase: Phase,
        conditions: Option<Vec<Condition>>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Pod {
        status: Status,
    }
    let status = Status { phase: Phase::Running, conditions: Some(vec![Condition { probed: None }]) };
    assert_eq!(Object::open(&document("Pod", &pod("web"))).unwrap().decode(), Ok(Pod { status }));
    assert_eq!(Object::open(&document("Cat", &[])).unwrap().decode::<Value>(), Err(Error::UnknownKind));
}

#[test]
fn bytes_that_are_not_text_do_not_hide_an_object() {
    let annotation = message(12, &[text(1, "note"), message(2, &[vec![b'a', 0xff]])]);
    let document = document("Pod", &[message(1, &[annotation])]);
    let expected = json!({"metadata": {"annotations": {"note": "a\u{fffd}"}}});
    assert_eq!(Object::open(&document).unwrap().decode(), Ok(expected));
}

fn list() -> Vec<u8> {
    document("PodList", &[message(1, &[text(2, "7")]), message(2, &pod("a")), message(2, &pod("b"))])
}

fn read_list(bytes: &[u8], chunk_size: usize) -> Result<Vec<Value>, Error> {
    let (mut reader, mut parts) = (ListReader::default(), Vec::new());
    for chunk in bytes.chunks(chunk_size) {
        reader.push(chunk);
        while let Some(ListPart::Header(part) | ListPart::Item(part)) = reader.take()? {
            parts.push(part.decode()?);
        }
    }
    reader.finish().map(|()| parts)
}

#[test]
fn a_list_reads_the_same_in_pieces_of_any_size_and_never_when_cut_short() {
    let list = list();
    let whole = read_list(&list, list.len()).unwrap();
    assert_eq!(
        (whole.len(), &whole[0], &whole[2]["metadata"]["name"]),
        (3, &json!({"resourceVersion": "7"}), &json!("b"))
    );
    // The envelope ends with an empty field, which is no part of the list.
    for length in 1..list.len() - 2 {
        assert_eq!(read_list(&list, length).as_ref(), Ok(&whole));
        assert_eq!(read_list(&list[..length], 7), Err(Error::Malformed), "{length}");
    }
}

#[test]
fn events_are_split_at_their_lengths() {
    let event = [text(1, "ADDED"), message(2, &[message(1, &[document("Pod", &pod("web"))])])].concat();
    let framed = [(event.len() as u32).to_be_bytes().to_vec(), event].concat();
    let (mut unread, mut events) = (BytesMut::new(), Vec::new());
    for byte in framed.repeat(2) {
        unread.extend([byte]);
        events.extend(take_event(&mut unread).unwrap());
    }
    assert_eq!(events, [framed.clone(), framed]);
    let (what, object) = Object::in_event(&events[1]).unwrap();
    assert_eq!((what, object.identity().unwrap().name), ("ADDED", "web".into()));
    assert_eq!(take_event(&mut BytesMut::from(&b"{\"type\""[..])), Err(Error::TooLarge));
}

#[test]
fn damaged_bytes_never_add_items_or_panic() {
    let (mut rng, mut refused) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..5000 {
        let mut list = list();
        let at = rng.random_range(0..list.len());
        list[at] = rng.random();
        match read_list(&list, rng.random_range(1..100)) {
            Ok(parts) => assert!(parts.len() <= 3),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 2000);
}

#[test]
fn pruning_drops_the_named_parts_of_the_metadata_and_nothing_else() {
    let (name, annotation, managed) =
        (text(1, &"n".repeat(200)), message(12, &[text(1, "a")]), text(17, "m"));
    let with =
        |metadata: &[Vec<u8>]| [message(1, metadata), message(2, &[text(12, "x"), text(17, "y")])].concat();
    let whole = with(&[name.clone(), annotation.clone(), managed.clone(), managed]);
    let without = |keeps_annotations| {
        Omissions::new("Any", "spec: hostPID", keeps_annotations)
            .apply(Object { kind: "Any", bytes: &whole })
            .unwrap()
    };
    assert_eq!(without(true), with(&[name.clone(), annotation]));
    assert_eq!(without(false), with(&[name]));
}

#[test]
fn an_encoded_pod_reads_back_whole_or_without_what_is_unread() {
    let (port, probe) = (json!({"tcpSocket": {"port": 80}}), json!({"tcpSocket": {"port": "http"}}));
    let mut pod = json!({
        "metadata": {"name": "web", "creationTimestamp": "2030-01-01T00:00:00Z", "labels": {"a": "b"}},
        "spec": {
            "hostNetwork": true, "priority": -5, "overhead": {"cpu": "100m"},
            "containers": [{"name": "a", "args": ["1", "2"], "livenessProbe": port}, {"name": "b", "livenessProbe": probe}],
            "volumes": [{"name": "c", "configMap": {"name": "d"}}, {"name": "e", "nfs": {"server": "f"}}],
        },
    });
    let decode = |bytes: &[u8]| Object { kind: "Pod", bytes }.decode::<Value>().unwrap();
    let whole = encode::message("Pod", &pod);
    assert_eq!(decode(&whole), pod);

    let unread =
        "spec.containers[]: args livenessProbe novelty; spec.volumes[]: configMap; spec.overhead: string";
    let pruned = Omissions::new("Pod", unread, true).apply(Object { kind: "Pod", bytes: &whole }).unwrap();
    pod["spec"]["containers"] = json!([{"name": "a"}, {"name": "b"}]);
    pod["spec"]["volumes"][0] = json!({"name": "c"});
    assert_eq!(decode(&pruned), pod);
}
