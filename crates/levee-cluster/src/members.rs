//! Which peers are workers: those that answer, know the secret, and run this version on this warehouse.
//!
//! There is no leader and no shared list. Each server resolves its peers' names and asks every address every two
//! seconds. A worker answers with an id that is new at each start, so one that has restarted, and lost its tasks, does
//! not pass for the one that a plan was sent to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::{ChannelResolver, DistributedExt, GetWorkerInfoRequest, WorkerResolver};
use futures::future::join_all;
use levee_metrics::METRICS;
use parking_lot::Mutex;
use url::{Position, Url};

use crate::Options;
use crate::channels::{Channels, PEER_TIMEOUT, PING_INTERVAL};

/// One server's knowledge of the workers, and its connections to them.
pub struct Cluster {
    peers: Vec<String>,
    /// The version and the warehouse, which all workers must have in common.
    pub(crate) identity: String,
    channels: Channels,
    members: Mutex<Members>,
    /// Why peers are left out, so that each reason is logged once.
    exclusions: Mutex<BTreeSet<String>>,
}

/// The workers at one moment, by an id that is new at each start of one.
#[derive(Clone, Debug, Default)]
pub struct Members(Arc<BTreeMap<String, Url>>);

impl Members {
    /// How many workers there are. One that has several addresses counts once.
    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl WorkerResolver for Members {
    fn get_urls(&self) -> datafusion::common::Result<Vec<Url>> {
        Ok(self.0.values().cloned().collect())
    }
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.peers.fmt(f)
    }
}

impl Cluster {
    /// Starts a task that keeps looking for workers until the cluster is dropped. There are no members until its first
    /// round ends.
    pub fn join(options: &Options, warehouse: &str) -> Arc<Self> {
        let cluster = Arc::new(Self {
            peers: options.peers.clone(),
            identity: format!("Levee {} on {warehouse}", env!("CARGO_PKG_VERSION")),
            channels: Channels::new(options),
            members: Mutex::default(),
            exclusions: Mutex::default(),
        });
        tokio::spawn(watch(Arc::downgrade(&cluster)));
        cluster
    }

    /// The workers that answered in the last round.
    pub fn members(&self) -> Members {
        self.members.lock().clone()
    }

    /// Lets a session's plans reach other servers.
    pub fn connect(&self, session: SessionStateBuilder) -> SessionStateBuilder {
        session.with_distributed_channel_resolver(self.channels.clone())
    }

    /// Asks each of these workers, and returns the address of one that is gone or has restarted. Those are members
    /// no more.
    pub async fn find_lost(&self, Members(used): &Members) -> Option<String> {
        let answers = join_all(used.values().map(|url| self.worker_id(url))).await;
        let lost = used.iter().zip(answers).filter(|((id, _), answer)| answer.as_ref() != Ok(id));
        let lost: BTreeMap<_, _> = lost.map(|(worker, _)| worker).collect();
        Arc::make_mut(&mut self.members.lock().0).retain(|id, _| !lost.contains_key(id));
        lost.values().next().map(|url| address(url).to_owned())
    }

    async fn refresh(&self) {
        let mut urls = Vec::new();
        let mut members = BTreeMap::new();
        let mut exclusions = BTreeSet::new();
        for peer in &self.peers {
            let name = peer.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
            match tokio::net::lookup_host(peer).await {
                Ok(found) => urls.extend(found.filter_map(|address| self.channels.url(address, name))),
                Err(cause) => drop(exclusions.insert(format!("{peer}: {cause}"))),
            }
        }
        self.channels.close_all_but(&urls);
        for (url, answer) in urls.iter().zip(join_all(urls.iter().map(|url| self.worker_id(url))).await) {
            match answer {
                Ok(id) => drop(members.insert(id, url.clone())),
                Err(cause) => drop(exclusions.insert(format!("{}: {cause}", address(url)))),
            }
        }
        let logged = std::mem::replace(&mut *self.exclusions.lock(), exclusions.clone());
        exclusions.difference(&logged).for_each(|cause| tracing::warn!(?cause, "a peer is left out"));
        let count = members.len();
        if std::mem::replace(&mut *self.members.lock(), Members(members.into())).count() != count {
            tracing::info!(count, "the number of workers has changed");
        }
        METRICS.workers.set(count as i64);
    }

    /// A worker's id.
    async fn worker_id(&self, url: &Url) -> Result<String, String> {
        let ask = async {
            self.channels.get_worker_client_for_url(url).await?.get_worker_info(GetWorkerInfoRequest {}).await
        };
        let answer = tokio::time::timeout(PEER_TIMEOUT, ask).await.map_err(|_| "it does not answer")?;
        match answer.map_err(|cause| cause.message().into_owned())?.version.rsplit_once(' ') {
            Some((identity, id)) if identity == self.identity => Ok(id.to_owned()),
            other => Err(format!("it is {}, and this is {}", other.unwrap_or_default().0, self.identity)),
        }
    }
}

fn address(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

async fn watch(cluster: Weak<Cluster>) {
    while let Some(cluster) = cluster.upgrade() {
        cluster.refresh().await;
        tokio::time::sleep(PING_INTERVAL).await;
    }
}
