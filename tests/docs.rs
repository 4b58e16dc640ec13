//! Keeps the manual true: its links lead somewhere, and the messages that it quotes exist.

#![allow(clippy::unwrap_used, clippy::panic, reason = "it is how a test fails")]

use std::fs;
use std::path::{Path, PathBuf};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in files(Path::new("docs"), "md").into_iter().chain(["README.md".into()]) {
        for link in links(&read(&page)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let resolves = Path::new(REPOSITORY).join(&target).exists()
                && (anchor.is_empty() || anchors(&read(&target)).any(|it| it == anchor));
            if !resolves {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 100, "found only {count} links");
    assert!(broken.is_empty(), "broken links: {broken:#?}");
}

/// The page gives each message a heading in backticks, with `…` for the parts that vary.
#[test]
fn every_message_on_the_troubleshooting_page_is_in_the_source() {
    let source: String = files(Path::new("src"), "rs")
        .iter()
        .filter(|file| !file.iter().any(|part| part == "tests" || part == "tests.rs"))
        .map(|file| as_printed(&read(file)))
        .collect();

    let page = read(Path::new("docs/troubleshooting.md"));
    let messages: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("### `")?.strip_suffix('`')).collect();
    assert!(messages.len() > 30, "found only {} messages on the page", messages.len());
    let missing: Vec<_> = messages
        .iter()
        .filter(|message| !message.split('…').all(|part| source.contains(part.trim())))
        .collect();
    assert!(missing.is_empty(), "the source no longer says {missing:#?}");
}

/// The code without its comments and tests, and with its string literals as they are printed.
fn as_printed(source: &str) -> String {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let lines = code.lines().map(str::trim_start).filter(|line| !line.starts_with("//"));
    lines.collect::<Vec<_>>().join("\n").replace("\\\n", "").replace("\\\"", "\"")
}

/// The lines of a page that are outside its code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

/// The targets of a page's relative links.
fn links(page: &str) -> impl Iterator<Item = &str> {
    let starts = prose(page).flat_map(|line| line.split("](").skip(1));
    starts.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|it| !it.contains("://"))
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    prose(page).filter(|line| line.starts_with('#')).map(|heading| {
        let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    })
}

fn read(path: &Path) -> String {
    fs::read_to_string(Path::new(REPOSITORY).join(path))
        .unwrap_or_else(|error| panic!("failed to read {}: {error}", path.display()))
}

/// Every file with this extension at any depth under `folder`, relative to the repository.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new(REPOSITORY).join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}
