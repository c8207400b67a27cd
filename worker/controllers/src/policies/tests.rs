use bulkhead_runtime::testing::{Fixture, Planned};
use bulkhead_runtime::{ApiError, Kind};

use super::*;

const STATUS: &str = "patch validatingadmissionpolicies/status p";
const DOCUMENT: &str = "/openapi/v3/apis/zoo.io/v1";

fn fixture(expression: &str, seen: i64) -> Fixture {
    let text = json!({"type": "string"});
    let toy = json!({"type": "object", "properties": {"name": text, "x-ray": text, "namespace": text}});
    let properties = json!({
        "lives": {"type": "integer"}, "born": {"type": "string", "format": "date-time"},
        "tags": {"type": "object", "additionalProperties": text},
        "toys": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Toy"}]}},
    });
    let tag = json!([{"group": "zoo.io", "version": "v1", "kind": "Cat"}]);
    let cat = json!({"type": "object", "properties": properties, "x-kubernetes-group-version-kind": tag});
    let rule = json!({"apiGroups": ["zoo.io"], "apiVersions": ["v1"], "resources": ["cats", "cats/status", "unicorns"]});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression}],
    });
    let mut fixture = Fixture::new(controller());
    fixture.serve(Kind::namespaced("zoo.io", "v1", "Cat", "cats"), &[], false);
    fixture.answer(DOCUMENT, Ok(json!({"components": {"schemas": {"Cat": cat, "Toy": toy}}})));
    fixture.add::<Policy>(json!({"metadata": {"name": "p", "generation": 2}, "spec": spec, "status": {"observedGeneration": seen}}));
    fixture
}

fn checking(planned: &Planned) -> Value {
    planned.body(STATUS)["status"]["typeChecking"].clone()
}

fn checked(expression: &str) -> Value {
    checking(&fixture(expression, 1).reconcile("p"))
}

#[test]
fn each_generation_is_reported_once() {
    let warning =
        "zoo.io/v1, Kind=Cat: ERROR: <input>:1:7: undefined field 'livez'\n | object.livez < 5\n | ......^\n";
    let warnings =
        json!({"expressionWarnings": [{"fieldRef": "spec.validations[0].expression", "warning": warning}]});
    let status = json!({"status": {"observedGeneration": 2, "typeChecking": warnings}});
    assert_eq!(fixture("object.livez < 5", 1).reconcile("p").body(STATUS), &status);
    fixture("object.livez < 5", 2).reconcile("p").assert_does_nothing();
}

#[test]
fn wrong_fields_and_operands_are_found_wherever_they_are() {
    for (expression, error) in [
        ("object.lives < 'nine'", "no matching overload for '_<_' applied to '(int, string)'"),
        ("object.tags['a'] == 1", "'_==_' applied to '(string, int)'"),
        ("object.lives.startsWith('9')", "no matching overload for 'startsWith'"),
        ("object.toys.filter(it, it.name != '').all(toy, has(toy.colour))", "undefined field 'colour'"),
        ("oldObject.toys.map(toy, toy.name).exists(name, name > 1)", "'(string, int)'"),
        ("object.?toys[0].size.hasValue()", "undefined field 'size'"),
        ("object.toys.name == ''", "does not support field selection"),
    ] {
        let checking = checked(expression);
        assert!(
            checking["expressionWarnings"][0]["warning"].as_str().is_some_and(|it| it.contains(error)),
            "{expression}: {checking}"
        );
    }
}

#[test]
fn what_is_right_is_said_to_be_clean() {
    for expression in [
        "object.lives < 9.5 && oldObject != null && 'a' in object.tags && object.tags.b.size() > 0",
        "object.toys.exists_one(toy, toy.x__dash__ray == toy.__namespace__ + request.name)",
        "object.born < timestamp('2030-01-01T00:00:00Z') ? object.?tags.?a.orValue('') == '' : params.any.thing",
    ] {
        assert_eq!(checked(expression), json!({"expressionWarnings": null}), "{expression}");
    }
}

#[test]
fn what_cannot_be_judged_is_not_said_to_be_clean() {
    let (nested, chained) = ("(".repeat(200) + "1" + &")".repeat(200), "1".to_owned() + &"+1".repeat(8000));
    for expression in ["object.toys.isSorted()", &nested, &chained] {
        assert_eq!(checked(expression), Value::Null);
    }
    let planned = fixture("true", 1).answer(DOCUMENT, Err(ApiError::new(404, "", ""))).reconcile("p");
    assert_eq!(checking(&planned), Value::Null);
}
