//! A call's keywords, which come as a JSON object.

use cubelens::Keywords;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::call::{Outcome, bad_option};

pub fn keywords_of(text: &str) -> Outcome<Keywords> {
    let given: Map<String, Value> =
        text.parse().or_else(|cause| bad_option("the keywords", cause))?;
    Ok(Keywords::from_iter(given).beside(["device"]))
}

/// The options of a call that has no others.
pub fn parse<T: Default + PartialEq + Serialize + DeserializeOwned>(text: &str) -> Outcome<T> {
    Ok(keywords_of(text)?.read()?)
}
