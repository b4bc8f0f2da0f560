//! No files of a crate depend on each other in a ring, so a reader can take them one at a time.
//!
//! A file depends on another if it names it in a path that starts with `crate::` or `super::`. A name that a `lib.rs`
//! or `mod.rs` re-exports counts for the file that defines it. Comments, literals and `#[cfg(test)]` modules do not
//! count.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

use crate::harness::{files_under, repository};

/// The names that lead from a crate's root to a module or an item.
type ItemPath<'a> = Vec<&'a str>;
type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// A comment, a raw string, a string, a character, or one token of code.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r###"(?s)//[^\n]*|/\*.*?\*/|r##".*?"##|r#".*?"#|r"[^"]*"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\w+|::|\S"###,
    )
    .unwrap()
});

/// What one file says about the rest of its crate. Every path starts at the crate's root.
#[derive(Default)]
struct Module<'a> {
    file: &'a str,
    mentions: Vec<ItemPath<'a>>,
    /// Each name that a `use` brings in, and what it stands for.
    imports: BTreeMap<&'a str, ItemPath<'a>>,
}

/// `bind/mod.rs` is the module `bind`, and `bind/join.rs` is `bind::join`.
fn module_path(file: &str) -> ItemPath<'_> {
    let mut path: ItemPath<'_> = file.trim_end_matches(".rs").split('/').collect();
    if matches!(path[..], ["lib" | "main"] | [.., "mod"]) {
        path.pop();
    }
    path
}

/// Takes a path, or a tree such as `a::{b, c as d}`, off the tokens. Returns each leaf's local name and its path.
fn take_tree<'a>(tokens: &mut &[&'a str], mut path: ItemPath<'a>) -> Vec<(&'a str, ItemPath<'a>)> {
    while let Some(&token) = tokens.split_off_first() {
        match token {
            "{" => {
                let mut leaves = Vec::new();
                while tokens[0] != "}" {
                    leaves.extend(take_tree(tokens, path.clone()));
                    *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
                }
                *tokens = &tokens[1..];
                return leaves;
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name),
        }
        let Some(rest) = tokens.strip_prefix(&["::"]) else { break };
        *tokens = rest;
    }
    if let ["as", alias, ref rest @ ..] = **tokens {
        *tokens = rest;
        return vec![(alias, path)];
    }
    vec![(path.last().copied().unwrap_or("crate"), path)]
}

fn parse<'a>(file: &'a str, text: &'a str) -> Module<'a> {
    let is_code = |token: &&str| !token.starts_with("//") && !token.starts_with("/*");
    let tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str()).filter(is_code).collect();
    let mut rest = &tokens[..];
    let mut module = Module { file, ..Module::default() };
    // For each open brace, the module inside it and whether that is for tests.
    let mut scopes = vec![(module_path(file), false)];
    while let Some((here, is_test)) = scopes.last().cloned() {
        let length = match *rest {
            [] => break,
            ["#", "[", "cfg", "(", "test", ")", "]", "mod", _, "{", ..] => {
                scopes.push((here, true));
                10
            }
            ["mod", name, "{", ..] => {
                scopes.push(([&here[..], &[name]].concat(), is_test));
                3
            }
            ["{", ..] => {
                scopes.push((here, is_test));
                1
            }
            ["}", ..] => {
                scopes.pop();
                1
            }
            ["use", next, ..] if next != "<" && !is_test => {
                let is_mention = ["crate", "super"].contains(&next);
                rest = &rest[1..];
                for (name, path) in take_tree(&mut rest, here) {
                    module.mentions.extend(is_mention.then(|| path.clone()));
                    module.imports.insert(name, path);
                }
                0
            }
            ["crate" | "super", "::", ..] if !is_test => {
                module.mentions.extend(take_tree(&mut rest, here).into_iter().map(|(_, path)| path));
                0
            }
            _ => 1,
        };
        rest = &rest[length..];
    }
    module
}

/// The file that defines what a path names.
fn resolve<'a>(modules: &BTreeMap<ItemPath<'a>, Module<'a>>, path: &[&'a str]) -> &'a str {
    let depth = (0..=path.len()).rfind(|depth| modules.contains_key(&path[..*depth])).unwrap();
    let module = &modules[&path[..depth]];
    match path.get(depth).and_then(|name| module.imports.get(name)) {
        // A name from another crate reads as a path that leads to no other file.
        Some(target) if !target.starts_with(&path[..depth]) || modules.contains_key(&target[..=depth]) => {
            resolve(modules, &[target, &path[depth + 1..]].concat())
        }
        _ => module.file,
    }
}

/// For each file of a crate, the other files that it names.
fn dependencies(sources: &[(String, String)]) -> Graph<'_> {
    let modules: BTreeMap<_, _> = sources.iter().map(|(file, text)| (module_path(file), parse(file, text))).collect();
    let mut graph = Graph::new();
    for module in modules.values() {
        let named = module.mentions.iter().map(|path| resolve(&modules, path));
        graph.insert(module.file, named.filter(|file| *file != module.file).collect());
    }
    graph
}

/// The shortest way from a file back to itself, without the last step.
fn ring_through<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut ways = VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        let next = &graph[way.last()?];
        if next.contains(start) {
            return Some(way);
        }
        ways.extend(next.iter().filter(|file| seen.insert(**file)).map(|file| [&way[..], &[file]].concat()));
    }
    None
}

/// Rings that together pass through every file which is in any, each as `a.rs → b.rs → a.rs`.
fn rings(sources: &[(String, String)]) -> Vec<String> {
    let graph = dependencies(sources);
    let mut reported = BTreeSet::new();
    let mut rings = Vec::new();
    for &file in graph.keys() {
        if !reported.contains(file)
            && let Some(ring) = ring_through(&graph, file)
        {
            rings.push(format!("{} → {file}", ring.join(" → ")));
            reported.extend(ring);
        }
    }
    rings
}

#[test]
fn no_crate_has_a_ring_of_files() {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(repository().join("crates")).unwrap().map(Result::unwrap) {
        let root = entry.path().join("src");
        let mut sources = Vec::new();
        for path in files_under(&root).iter().filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        {
            let file = path.strip_prefix(&root).unwrap().display().to_string();
            sources.push((file, std::fs::read_to_string(path).unwrap()));
        }
        found.extend(rings(&sources).iter().map(|ring| format!("{}: {ring}", entry.file_name().display())));
    }
    found.sort();
    assert!(found.is_empty(), "These files depend on each other in a ring:\n{}", found.join("\n"));
}

#[test]
fn no_crate_turns_off_the_tests_that_it_has() {
    for entry in std::fs::read_dir(repository().join("crates")).unwrap().map(Result::unwrap) {
        let read = |path: &std::path::Path| std::fs::read_to_string(path).unwrap();
        let has_tests = files_under(&entry.path().join("src")).iter().any(|path| read(path).contains("#[cfg(test)]"));
        assert!(!(has_tests && read(&entry.path().join("Cargo.toml")).contains("\ntest = false")), "{entry:?}");
    }
}

fn rings_in(sources: &[(&str, &str)]) -> Vec<String> {
    rings(&sources.iter().map(|(file, text)| (file.to_string(), text.to_string())).collect::<Vec<_>>())
}

#[test]
fn a_ring_is_found_through_re_exports() {
    let found = rings_in(&[
        ("lib.rs", "mod a; mod inner; pub use a::A; pub use inner::{Renamed, diff}; pub use other_crate::Path;"),
        ("a.rs", "use crate::{Path, Renamed as R, diff};"),
        ("inner/mod.rs", "mod b; mod c; mod diff; pub use self::b::B as Renamed; pub use diff::diff;"),
        ("inner/b.rs", "fn f() { super::c::g::<u8>() }"),
        ("inner/c.rs", "mod nested { use super::super::super::A; }"),
        ("inner/diff.rs", ""),
    ]);
    assert_eq!(found, ["a.rs → inner/b.rs → inner/c.rs → a.rs"]);
}

#[test]
fn comments_literals_and_tests_make_no_ring() {
    let b = r#"
        /// See [`crate::a::A`].
        pub(crate) const TEXT: (char, &str) = ('"', "crate::a::A");
        #[cfg(test)]
        mod tests { use crate::a::{A}; }
    "#;
    assert!(rings_in(&[("lib.rs", "mod a; mod b;"), ("a.rs", "use crate::b::TEXT;"), ("b.rs", b)]).is_empty());
}
