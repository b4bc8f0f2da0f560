//! A warehouse that a release wrote opens whole. `tests/warehouses/` has one of each format, and the SQL that made it.

use std::sync::Arc;

use tempfile::TempDir;

use crate::harness::{Server, files_under, levee_serve, log_in, repository};

fn copy_of(name: &str) -> Arc<TempDir> {
    let (original, copy) = (repository().join("tests/warehouses").join(name), tempfile::tempdir().unwrap());
    for file in files_under(&original) {
        let path = copy.path().join(file.strip_prefix(&original).unwrap());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::copy(file, path).unwrap();
    }
    Arc::new(copy)
}

fn open_copy(name: &str) -> Server {
    Server::on(copy_of(name), &[])
}

#[tokio::test]
async fn the_tables_and_views_of_format_1_give_what_the_release_gave() {
    let server = open_copy("format-1");
    let client = server.connect().await;
    let cases: [(&str, &[&str]); 9] = [
        (
            "SELECT id, code, total, day FROM sales.orders ORDER BY 1",
            &["1 paid 10.50 2026-01-02", "2 new  3.25 2026-01-05", "3 paid 7.00 2026-02-01"],
        ),
        ("SELECT count(placed) FROM sales.orders VERSION AS OF 1", &["4"]),
        ("SELECT * FROM totals ORDER BY 1", &["north 13.75 2", "south 7.00 1"]),
        ("SELECT id, last, array_to_string(tail, '+') FROM ends", &["1 b a+b"]),
        ("SELECT region, \"manager:1\" FROM pairs", &["north Di"]),
        ("SELECT * FROM largest", &["north 13.75 2"]),
        ("SELECT * FROM tags ORDER BY tag", &["1 Ada a", "1 Ada b", "3 Bo c"]),
        ("SELECT * FROM recent ORDER BY 1", &["2 4 4 days sales.orders", "3 31 1 mon sales.orders"]),
        (
            "SELECT conname FROM pg_constraint WHERE conrelid = 'sales.orders'::regclass ORDER BY 1",
            &["known", "orders_pkey", "positive"],
        ),
    ];
    for (sql, rows) in cases {
        assert_eq!(client.run(sql).await, rows, "{sql}");
    }
}

#[tokio::test]
async fn the_constraints_and_defaults_of_format_1_keep_their_meaning() {
    let server = open_copy("format-1");
    let client = server.connect().await;
    let inserted =
        client.run("INSERT INTO sales.orders (id, region) VALUES (99, 'west') RETURNING code, total, day").await;
    assert_eq!(inserted, ["new  1.50 2026-01-31"]);
    for (values, broken) in [
        ("100, 'new', 1", "`positive`"),
        ("5, 'new', 0", "`positive`"),
        ("5, 'lost', 1", "`known`"),
        ("NULL, 'new', 1", "NOT NULL"),
    ] {
        let refusal = client
            .refused(&format!("INSERT INTO sales.orders (region, id, code, total) VALUES ('west', {values})"))
            .await;
        assert!(refusal.message().contains(broken), "{refusal}");
    }
    assert_eq!(client.refused("DROP TABLE areas").await.code().code(), "2BP01");
}

#[tokio::test]
async fn the_types_and_views_of_format_2_keep_their_meaning() {
    let server = open_copy("format-2");
    let client = server.connect().await;
    let buyer = "SELECT pg_typeof(token), extra ->> 'tier', opens, waits FROM public.buyers WHERE id = 1";
    assert_eq!(client.run(buyer).await, ["uuid 2 09:30:00 2 days"]);
    assert_eq!(client.run("SELECT total FROM public.rounded WHERE id = 1").await, ["3"]);
    assert_eq!(client.run("SELECT * FROM public.halves ORDER BY 1").await, ["0.5", "1"]);
    assert_eq!(client.run("SELECT tablename FROM pg_indexes WHERE indexname = 'by_buyer'").await, ["orders"]);
}

#[tokio::test]
async fn the_keys_and_sequences_of_format_2_go_on() {
    let server = open_copy("format-2");
    let client = server.connect().await;
    let ordered = client.run("INSERT INTO public.orders (buyer) VALUES (1) RETURNING id > 2, ticket > 101").await;
    assert_eq!(ordered, ["t t"]);
    for (sql, state) in [
        ("INSERT INTO public.buyers (mail) VALUES ('a@example.org')", "23505"),
        ("INSERT INTO public.orders (buyer) VALUES (9)", "23503"),
    ] {
        assert_eq!(client.refused(sql).await.code().code(), state, "{sql}");
    }
    client.run("DELETE FROM public.buyers WHERE id = 1").await;
    assert_eq!(client.run("SELECT buyer FROM public.orders").await, ["2"]);
}

#[tokio::test]
async fn the_users_and_grants_of_format_3_hold() {
    let (copy, mut command) = (copy_of("format-3"), levee_serve());
    command.env("LEVEE_PASSWORD", "another").args(["--listen", "127.0.0.1:0", "--warehouse"]).arg(copy.path());
    let server = Server::spawn(&mut command, copy);
    let app = log_in(server.port, "user=app password=app-word").await;
    assert_eq!(app.run("SELECT * FROM own_orders").await, ["1"]);
    assert_eq!(app.refused("SELECT * FROM orders").await.code().code(), "42501");
    app.run("INSERT WITH SCHEMA EVOLUTION INTO orders BY NAME SELECT 3 AS id, true AS paid; DROP TABLE notes").await;
    assert_eq!(app.run("SHOW TOKENS").await.len(), 1);
}
