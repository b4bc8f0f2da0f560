//! Any text is statements or an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Clients' statements are parsed on stacks of this size.
    let parser = std::thread::Builder::new().stack_size(256 << 20);
    std::thread::scope(|scope| drop(parser.spawn_scoped(scope, || levee_sql::Dialect::OFFERED.iter().for_each(|dialect| drop(levee_sql::parse(text, dialect))))));
});
