//! The rules of the source's layout, which `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module may import only from those before it.
const ORDER: [&str; 13] = [
    "object",
    "api",
    "k8s",
    "tools",
    "ledger",
    "policy",
    "snapshots",
    "registration",
    "drift",
    "rollback",
    "server",
    "client",
    "cli",
];
const PURE: [&str; 4] = ["object", "api", "policy", "drift::assessment"];
const IO: [&str; 5] = ["k8s::", "tokio::", "axum::", "std::fs", "std::process"];
/// What code may call a tool, apart from the name of its folder.
const ALIASES: [&str; 2] = ["tofu", "argo"];

type ModulePath = Vec<String>;

fn path_of(text: &str) -> ModulePath {
    text.split("::").map(str::to_owned).collect()
}

/// Each module's code, without its tests and comments.
fn modules() -> BTreeMap<ModulePath, String> {
    fn walk(file: &Path, module: &[String], found: &mut BTreeMap<ModulePath, String>) {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if name == "tests" {
            return;
        }
        let module = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        if let Ok(entries) = fs::read_dir(file) {
            entries.flatten().for_each(|entry| walk(&entry.path(), &module, found));
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(file).unwrap_or_default();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            found.insert(module, lines.collect::<Vec<_>>().join("\n"));
        }
    }
    let mut found = BTreeMap::new();
    for name in ORDER {
        walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name), &[], &mut found);
        assert!(found.contains_key(&path_of(name)), "{name} has no source");
    }
    found
}

/// The code, with its string literals taken out.
fn without_strings(code: &str) -> String {
    let code = code.replace("\\\\", "").replace("\\\"", "").replace("'\"'", "");
    code.split('"').step_by(2).collect::<Vec<_>>().join(" ")
}

/// Every path in the code, with `a::{b, c}` written out as `a::b` and `a::c`.
fn paths(code: &str) -> Vec<ModulePath> {
    let (mut found, mut prefixes) = (Vec::new(), Vec::<String>::new());
    let mut word = String::new();
    for c in code.chars().chain([';']) {
        if c.is_alphanumeric() || c == '_' || c == ':' {
            word.push(c);
            continue;
        }
        let path = prefixes.last().cloned().unwrap_or_default() + &word;
        if c == '{' && word.ends_with("::") {
            prefixes.push(path);
        } else if !word.is_empty() && path.contains("::") {
            found.push(path_of(&path));
        }
        if c == '}' {
            prefixes.pop();
        }
        word.clear();
    }
    found
}

/// The absolute paths of what a module names through `crate::`, `super::` or `self::`.
fn imports(module: &[String], code: &str) -> Vec<ModulePath> {
    let absolute = |path: ModulePath| {
        let up = path.iter().take_while(|step| *step == "super").count();
        match path.first()?.as_str() {
            "crate" => Some(path[1..].to_vec()),
            "self" => Some([module, &path[1..]].concat()),
            "super" => Some([&module[..module.len().checked_sub(up)?], &path[up..]].concat()),
            _ => None,
        }
    };
    paths(code).into_iter().filter_map(absolute).filter(|path| !path.is_empty()).collect()
}

/// The folders in the list of tools, from which macros make `spec.tool`'s values and the registry.
fn tool_folders(modules: &BTreeMap<ModulePath, String>) -> Vec<&str> {
    let code = &modules[&path_of("api::resource")];
    let list = code.split_once("$callback! {").and_then(|(_, rest)| rest.split_once('}'));
    let entries = list.unwrap_or_default().0.split(',');
    let folders: Vec<_> = entries.filter_map(|it| Some(it.trim().split_once("::")?.0)).collect();
    assert!(folders.contains(&"pulumi"), "the list of tools was misread: {folders:?}");
    folders
}

/// For each file or folder, the others beside it that it imports from, also through a re-export.
fn sibling_imports() -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let modules = modules();
    // A macro writes the registry's imports of the tools.
    let tools = tool_folders(&modules).into_iter().map(|it| path_of(&format!("tools::{it}")));
    let mut edges = BTreeMap::from([(path_of("tools::registry"), tools.collect::<BTreeSet<_>>())]);
    for (module, code) in &modules {
        for path in imports(module, code) {
            let depth = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            let (Some(from), Some(name)) = (module.get(..=depth), path.get(depth)) else {
                continue;
            };
            let parent = &path[..depth];
            let exports = modules.get(parent).map(|code| imports(parent, code)).unwrap_or_default();
            let origin =
                exports.iter().find(|it| it.starts_with(parent) && it.last() == Some(name));
            let to = origin.unwrap_or(&path)[..=depth].to_vec();
            if to != from && modules.contains_key(&to) {
                edges.entry(from.to_vec()).or_default().insert(to);
            }
        }
    }
    edges
}

#[test]
fn imports_are_read_through_braces_and_relative_paths() {
    let code = "use crate::{a::{x, y}, b};\nuse super::Z;\nfn f(c: crate::c::Z) { self::g::h(); }";
    let expected = ["a::x", "a::y", "b", "m::Z", "c::Z", "m::n::g::h"];
    assert_eq!(imports(&path_of("m::n"), code), expected.map(path_of));
    assert_eq!(without_strings(r#"a('"', "b \" c", d)"#), "a(,  , d)");
}

#[test]
fn a_module_imports_only_those_before_it() {
    let rank = |name: &String| ORDER.iter().position(|it| it == name);
    let mut faults = BTreeSet::new();
    for (module, code) in modules() {
        for path in imports(&module, &code) {
            if rank(&path[0]) > rank(&module[0]) || (module[0] == "client" && path[0] == "server") {
                faults.insert(format!("{} imports {}", module.join("::"), path.join("::")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_files_of_a_folder_import_each_other_in_no_circle() {
    let edges = sibling_imports();
    assert!(edges[&path_of("ledger::journal")].contains(&path_of("ledger::record")));
    let reaches = |from: &ModulePath, goal: &ModulePath| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(module) = next.pop() {
            next.extend(edges.get(module).into_iter().flatten().filter(|it| seen.insert(*it)));
        }
        seen.contains(goal)
    };
    let all = edges.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let in_circles: Vec<_> = all
        .filter(|(from, to)| reaches(to, from))
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect();
    assert!(in_circles.is_empty(), "{in_circles:#?}");
}

#[test]
fn the_pure_modules_do_no_io() {
    let modules = modules();
    for pure in PURE.map(path_of) {
        assert!(modules.contains_key(&pure), "{pure:?} has no source");
        for (module, code) in modules.iter().filter(|(module, _)| module.starts_with(&pure)) {
            for name in IO {
                assert!(!code.contains(name), "{} uses {name}", module.join("::"));
            }
        }
    }
}

#[test]
fn only_its_own_folder_and_the_registry_name_a_tool() {
    let modules = modules();
    let folders = tool_folders(&modules);
    // `api::resource` has the list of tools.
    let may_name_tools = folders
        .iter()
        .map(|folder| format!("tools::{folder}"))
        .chain(["api::resource", "tools::registry"].map(str::to_owned));
    let may_name_tools: Vec<_> = may_name_tools.map(|module| path_of(&module)).collect();
    let tools: Vec<_> = folders.into_iter().filter(|it| *it != "custom").chain(ALIASES).collect();

    let mut faults = BTreeSet::new();
    for (module, code) in &modules {
        if may_name_tools.iter().any(|allowed| module.starts_with(allowed)) {
            continue;
        }
        // A folder has to be declared, which is no use of it.
        let is_declaration = |line: &&str| line.trim_start_matches("pub ").starts_with("mod ");
        let lines = code.lines().filter(|line| *module != ["tools"] || !is_declaration(line));
        let code = lines.collect::<Vec<_>>().join("\n");
        let code = without_strings(&code).to_lowercase().replace("cargo", "");
        for tool in tools.iter().filter(|tool| code.contains(**tool)) {
            faults.insert(format!("{} names {tool}", module.join("::")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
