//! Warehouses in a real S3-compatible store. `tests/clients/install` gets MinIO, and `--ignored` runs these.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use futures::future::join_all;
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;
use tempfile::TempDir;

use crate::harness::{Server, eventually, files_under, free_port, levee_serve, repository};

const KEY: &str = "dummy-key";
const SECRET: &str = "dummy-secret";

struct Minio {
    process: Child,
    port: u16,
    disk: Arc<TempDir>,
}

impl Minio {
    async fn start() -> Self {
        let disk = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(disk.path().join("data/bucket")).unwrap();
        Self::on(Arc::new(disk), free_port()).await
    }

    async fn on(disk: Arc<TempDir>, port: u16) -> Self {
        let mut command = Command::new(repository().join("target/minio/bin/minio"));
        command.env_clear().env("HOME", disk.path()).stdout(Stdio::null());
        command.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        command.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}")]).arg(disk.path().join("data"));
        let minio = Self { process: command.spawn().unwrap(), port, disk };
        eventually("MinIO to start", async || minio.put("ready", Vec::new()).await).await;
        minio
    }

    fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    async fn put(&self, path: &str, bytes: Vec<u8>) -> bool {
        let client =
            AmazonS3Builder::new().with_endpoint(self.endpoint()).with_allow_http(true).with_bucket_name("bucket");
        let client = client.with_access_key_id(KEY).with_secret_access_key(SECRET).build().unwrap();
        client.put(&object_store::path::Path::parse(path).unwrap(), bytes.into()).await.is_ok()
    }

    fn command(&self, warehouse: &str) -> Command {
        let mut command = levee_serve();
        command.args(["--listen", "127.0.0.1:0", "--log", "off", "--warehouse", &format!("s3://bucket/{warehouse}")]);
        command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_ALLOW_HTTP", "true")]);
        command.env("AWS_ENDPOINT", self.endpoint());
        command
    }

    fn server(&self, warehouse: &str) -> Server {
        Server::spawn(&mut self.command(warehouse), self.disk.clone())
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn sql_cases() {
    let (minio, fixtures) = (Minio::start().await, repository().join("tests/files"));
    crate::slt::run_cases(async |name| {
        for file in files_under(&fixtures) {
            let path = format!("{name}/external/{}", file.strip_prefix(&fixtures).unwrap().display());
            assert!(minio.put(&path, std::fs::read(&file).unwrap()).await);
        }
        minio.server(name)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn two_servers_share_a_warehouse_and_outlast_the_stores_absence() {
    let minio = Minio::start().await;
    let servers = [minio.server("shared"), minio.server("shared")];
    let clients = join_all(servers.iter().map(Server::connect)).await;
    clients[0].run("CREATE TABLE t AS SELECT 0 AS n").await;
    join_all(clients.iter().map(|client| client.run_all(&["UPDATE t SET n = n + 1"; 10]))).await;

    let (disk, port) = (minio.disk.clone(), minio.port);
    drop(minio);
    for refused in
        join_all([clients[0].refused("SELECT n FROM t"), clients[1].refused("INSERT INTO t VALUES (5)")]).await
    {
        assert_eq!(refused.code().code(), "58030", "{refused}");
        assert!(!format!("{refused:?}").contains("dummy-"), "{refused:?}");
    }

    let _back = Minio::on(disk, port).await;
    clients[1].run("UPDATE t SET n = n + 1").await;
    assert_eq!(clients[0].run("SELECT n FROM t").await, ["21"]);
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn wrong_keys_stop_the_start_and_are_not_repeated() {
    let minio = Minio::start().await;
    let message = crate::startup::failure(minio.command("w").env("AWS_SECRET_ACCESS_KEY", "another-secret"));
    assert!(
        message.contains("cannot open the warehouse") && !message.contains("another-secret") && !message.contains(KEY),
        "{message}"
    );
}
