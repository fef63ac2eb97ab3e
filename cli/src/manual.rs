//! Holds the help's and the manual's command lines, and the manual's list of flags, to the parser.

use std::path::Path;

use clap::{Arg, Command, CommandFactory, Parser};

use crate::Arguments;

/// A line from `cubelens` on, up to any comment or redirection.
fn check_line(line: &str) {
    let words = line.split([')', '>', '#']).take(1).flat_map(str::split_whitespace);
    assert!(Arguments::try_parse_from(words.map(|word| word.trim_matches('\''))).is_ok(), "{line}");
}

#[test]
fn every_command_has_examples_of_itself_that_parse() {
    for command in Arguments::command().get_subcommands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains(&format!("cubelens {}", command.get_name())), "{command}");
        help.lines().filter_map(|line| line.get(line.find("cubelens")?..)).for_each(check_line);
    }
}

#[test]
fn every_command_line_of_the_manual_parses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let entries = ["", "docs", "docs/guides"].map(|folder| root.join(folder).read_dir().unwrap());
    let pages = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for page in pages.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let (text, mut is_fenced) =
            (std::fs::read_to_string(page).unwrap().replace("\\\n", ""), false);
        for line in text.lines() {
            is_fenced ^= line.starts_with("```");
            if let Some(start) =
                line.find("cubelens ").filter(|_| is_fenced || line.starts_with("    "))
            {
                let is_command = !line.trim_start().starts_with("cargo")
                    && (start == 0 || line[..start].ends_with([' ', '(']));
                is_command.then(|| check_line(&line[start..]));
                count += 1;
            }
        }
    }
    assert!(count > 80);
}

fn row(flag: &Arg) -> String {
    let takes_value = flag.get_num_args().is_none_or(|range| range.takes_values())
        && flag.get_action().takes_values();
    let choices =
        Vec::from_iter(flag.get_possible_values().iter().map(|value| value.get_name().to_owned()));
    let value = match flag.get_value_names() {
        _ if !takes_value => String::new(),
        _ if !choices.is_empty() => choices.join("|"),
        Some(names) => names.join(" "),
        None => flag.get_id().as_str().to_uppercase(),
    };
    let name = flag.get_long().map_or(value.clone(), |long| format!("--{long} {value}"));
    let default = flag.get_default_values().first().filter(|_| takes_value);
    let default = default.map_or(String::new(), |value| format!("`{}`", value.display()));
    let cells = [
        format!("`{}`", name.trim_end()),
        flag.get_help().map(ToString::to_string).unwrap_or_default(),
        default,
    ];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

#[test]
fn the_manual_lists_every_flag() {
    let root = Arguments::command();
    let rows = |command: &Command| {
        Vec::from_iter(command.get_arguments().filter(|flag| !flag.is_hide_set()).map(row))
    };
    let of_recon = rows(root.find_subcommand("recon").unwrap());
    let mut text = String::new();
    for command in [&root].into_iter().chain(root.get_subcommands()) {
        let (name, mut own) = (command.get_name(), rows(command));
        text += &match command.get_about().filter(|_| name != root.get_name()) {
            Some(about) => format!("\n## {name}\n\n{about}.\n"),
            None => "\n## Every command\n".into(),
        };
        let shared =
            Vec::from_iter(own.extract_if(.., |row| name != "recon" && of_recon.contains(row)));
        if !own.is_empty() {
            text += &format!("\n| Flag | Meaning | Default |\n|---|---|---|\n{}", own.concat());
        }
        if !shared.is_empty() {
            let names = shared.iter().filter_map(|row| row.split(['`', ' ']).nth(2));
            let names = Vec::from_iter(names.map(|name| format!("`{name}`"))).join(", ");
            text += &format!("\nThese are as for [recon](#recon): {names}.\n");
        }
    }
    cubelens_tests::environment::check_generated("docs/flags.md", Some("-->\n"), &text);
}
