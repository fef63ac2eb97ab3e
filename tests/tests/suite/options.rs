//! Holds the flags, the TypeScript types and the page to the options' one definition.

use std::any::TypeId;
use std::fmt::{Debug, Write};

use clap::{Args, Command, FromArgMatches, ValueEnum};
use cubelens::io::FeatureFormat;
use cubelens::tomography::{self, PipelineOptions};
use cubelens::{Border, JobOptions, blur, fft, filter, matching, separable, sift};
use heck::ToLowerCamelCase;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn names<E: ValueEnum>() -> Vec<String> {
    E::value_variants()
        .iter()
        .map(|value| value.to_possible_value().unwrap().get_name().into())
        .collect()
}

fn union(names: impl IntoIterator<Item: Debug>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("{name:?}"))).join(" | ")
}

/// The TypeScript of each field of `T`, with its flag's help.
fn interface<T: Args + Default + Serialize>(name: &str, left_out: &[&str]) -> String {
    let command = T::augment_args(Command::new("options"));
    let mut text = format!("\nexport interface {name} {{\n");
    let mut defaults = json!(T::default());
    defaults.sort_all_objects();
    for (key, default) in defaults.as_object().unwrap() {
        if left_out.contains(&key.as_str()) {
            continue;
        }
        let flag = command.get_arguments().find(|flag| flag.get_id() == key);
        let is = |id: TypeId| flag.unwrap().get_value_parser().type_id() == id;
        let numbers = [TypeId::of::<f64>(), TypeId::of::<Option<f64>>(), TypeId::of::<usize>()];
        let kind = match default {
            Value::Bool(_) => "boolean".into(),
            _ if is(TypeId::of::<Option<bool>>()) || is(TypeId::of::<bool>()) => "boolean".into(),
            Value::Array(_) => "number[]".into(),
            _ if numbers.into_iter().any(is) => "number".into(),
            _ if is(TypeId::of::<tomography::Tilt>())
                || is(TypeId::of::<tomography::Hardening>())
                || is(TypeId::of::<tomography::PixelSize>()) =>
            {
                "number | \"auto\"".into()
            }
            _ if is(TypeId::of::<blur::Sigma>()) => "number | number[]".into(),
            _ if is(TypeId::of::<[usize; 3]>()) => "[number, number, number]".into(),
            _ if is(TypeId::of::<[usize; 4]>()) => "[number, number, number, number]".into(),
            _ => union(flag.unwrap().get_possible_values().iter().map(|value| value.get_name())),
        };
        assert!(!kind.is_empty(), "{key} needs a TypeScript type here");
        // The help of `--no-…` says the opposite.
        let is_plain = |flag: &&clap::Arg| flag.get_long() == Some(&key.replace('_', "-"));
        match flag.filter(is_plain).and_then(|flag| flag.get_help()) {
            Some(help) => writeln!(text, "  /** {help}. */"),
            None => writeln!(text, "  /** By default {default}. */"),
        }
        .unwrap();
        writeln!(text, "  {}?: {kind};", key.to_lower_camel_case()).unwrap();
    }
    text + "}\n"
}

#[test]
fn the_typescript_types_are_those_of_the_library() {
    let text = [
        "// Made from the library's options by `UPDATE_DOCS=1 cargo test typescript`.\n\n".into(),
        format!("export type BankKind = {};\n", union(names::<filter::BankKind>())),
        format!("export type FeatureFormat = {};\n", union(names::<FeatureFormat>())),
        interface::<PipelineOptions>("Slice", &["rows", "shard", "memory"]),
        interface::<tomography::CenterOptions>("Center", &["rows"]),
        interface::<separable::Options>("Convolution", &[]),
        interface::<blur::Options>("Blur", &[]),
        interface::<filter::KernelOptions>("Kernel", &[]),
        interface::<filter::BankOptions>("Bank", &[]),
        interface::<sift::Options>("Sift", &[]),
        interface::<matching::Options>("Match", &[]),
    ]
    .concat();
    cubelens_tests::environment::check_generated("web/page/package/options.d.ts", None, &text);
}

#[test]
fn the_page_offers_every_choice() {
    let page = include_str!("../../../web/page/index.html");
    let offered = |select: &str| {
        let options = select.split("</select>").next().unwrap().split("<option").skip(1);
        let value = |option: &str| option.split(['"', '>', '<']).nth(1).unwrap().to_owned();
        let mut values = Vec::from_iter(options.map(value));
        values.sort();
        values
    };
    let lists = Vec::from_iter(page.split("<select").skip(1).map(offered));
    for mut choices in [
        names::<tomography::Method>(),
        names::<tomography::Filter>(),
        names::<Border>(),
        names::<filter::BankKind>(),
        names::<FeatureFormat>(),
    ] {
        choices.sort();
        assert!(lists.contains(&choices), "no list of the page has {choices:?}");
    }
}

/// Without flags, `T` is its default, which also survives being stored.
fn check_defaults<T>(words: &[&str])
where
    T: Args + FromArgMatches + Default + Serialize + DeserializeOwned + PartialEq + Debug,
{
    let command = Command::new("options").arg(clap::Arg::new("output").short('o'));
    let matches = T::augment_args(command).get_matches_from(["options"].iter().chain(words));
    assert_eq!(T::from_arg_matches(&matches).unwrap(), T::default());
    assert_eq!(T::deserialize(json!(T::default())).unwrap(), T::default());
    assert_eq!(T::deserialize(json!({})).unwrap(), T::default());
}

#[test]
fn flags_and_stored_options_have_the_librarys_defaults() {
    check_defaults::<JobOptions>(&[]);
    check_defaults::<tomography::ReconOptions>(&[]);
    check_defaults::<tomography::SourceOptions>(&[]);
    check_defaults::<tomography::CenterOptions>(&[]);
    check_defaults::<tomography::TrialOptions>(&[]);
    check_defaults::<tomography::PhantomOptions>(&[]);
    check_defaults::<tomography::ProjectOptions>(&[]);
    check_defaults::<fft::Options>(&[]);
    check_defaults::<blur::Options>(&["--sigma", "1"]);
    check_defaults::<filter::KernelOptions>(&[]);
    check_defaults::<sift::FileOptions>(&[]);
    check_defaults::<matching::colmap::Options>(&[]);
    check_defaults::<cubelens::register::Options>(&[]);
}
