//! Reads the struct tags in a `types.go`. The .proto files do not say how JSON spells a field, or when it leaves one out.

use std::collections::HashMap;

/// By struct and protobuf field number.
pub type Tags = HashMap<(String, u32), Json>;

pub struct Json {
    /// `None` if its fields are among those of the outer struct.
    pub name: Option<String>,
    pub omits_zero: bool,
}

pub fn parse(text: &str) -> Tags {
    let mut tags = Tags::new();
    let mut within = "";
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with("//")) {
        if let Some(name) = line.strip_prefix("type ").and_then(|rest| rest.strip_suffix(" struct {")) {
            within = name;
        } else if let Some((number, json)) = parse_field(line) {
            tags.insert((within.to_owned(), number), json);
        }
    }
    tags
}

fn parse_field(line: &str) -> Option<(u32, Json)> {
    let (declaration, tags) = line.split_once('`')?;
    let tag = |key: &str| Some(tags.split_once(&format!("{key}:\""))?.1.split_once('"')?.0.split(','));
    let number = tag("protobuf")?.nth(1)?.parse().ok()?;
    let mut json = tag("json")?;
    let name = json.next().filter(|name| !name.is_empty()).map(str::to_owned);
    // A pointer is left out only when it is nil, and then protobuf lacks it too.
    let omits_zero =
        json.any(|option| matches!(option, "omitempty" | "omitzero")) && !declaration.contains('*');
    Some((number, Json { name, omits_zero }))
}
