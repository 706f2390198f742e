//! Storage in S3, or in a service that speaks its protocol and honours conditional writes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{
    Error as StoreError, GetOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};
use parking_lot::Mutex;
use streamgauge_metrics::Config;

use super::{Location, Storage};
use crate::reactor::Reactor;
use crate::{Error, Result};

/// The holder of the lock rewrites it this often. Another takes it when it has stood still for
/// `EXPIRY`, so the holder makes sure of it before a write if it has not done so for half of that.
const RENEWAL: Duration = Duration::from_secs(1);
const EXPIRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Address {
    bucket: String,
    prefix: Path,
    client: Box<AmazonS3Builder>,
}

impl Address {
    /// What Flink's keys leave open comes from the usual `AWS_` variables.
    pub(super) fn parse(path: &str, config: &Config) -> Result<Self, String> {
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let prefix = Path::parse(prefix).map_err(|error| error.to_string())?;
        if bucket.is_empty() {
            return Err("expected s3://BUCKET/FOLDER".into());
        }
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(30),
            ..RetryConfig::default()
        };
        let mut client = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        let [endpoint, access_key, secret_key, region] = Location::KEYS.map(|key| config.get(key));
        if let Some(endpoint) = endpoint {
            let url = if endpoint.contains("://") {
                endpoint.into()
            } else {
                format!("https://{endpoint}")
            };
            client = client.with_allow_http(url.starts_with("http://")).with_endpoint(url);
        }
        client = access_key.into_iter().fold(client, AmazonS3Builder::with_access_key_id);
        client = secret_key.into_iter().fold(client, AmazonS3Builder::with_secret_access_key);
        client = region.into_iter().fold(client, AmazonS3Builder::with_region);
        Ok(Self { bucket: bucket.into(), prefix, client: Box::new(client) })
    }

    pub(super) fn join(&self, name: &str) -> Self {
        Self { prefix: self.path_of(name), ..self.clone() }
    }

    pub(super) fn split(&self) -> Option<(Self, String)> {
        let mut parts = Vec::from_iter(self.prefix.parts());
        let name = parts.pop()?.as_ref().into();
        Some((Self { prefix: Path::from_iter(parts), ..self.clone() }, name))
    }

    fn path_of(&self, relative: &str) -> Path {
        self.prefix.parts().chain(Path::from(relative).parts()).collect()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.prefix)
    }
}

pub(super) struct Bucket {
    address: Address,
    store: Arc<AmazonS3>,
    lease: Mutex<Option<Arc<Lease>>>,
    reactor: Reactor,
}

fn unless_missing<T>(result: Result<T, StoreError>) -> Result<Option<T>> {
    match result {
        Err(StoreError::NotFound { .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl Bucket {
    pub(super) fn connect(address: &Address) -> Result<Self> {
        let store = Arc::new(address.client.clone().build()?);
        Ok(Self {
            address: address.clone(),
            store,
            lease: Mutex::new(None),
            reactor: Reactor::start("s3".into())?,
        })
    }

    fn at<T: Send + 'static, F>(
        &self,
        verb: &str,
        path: &str,
        work: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let done = self.reactor.run(work(Arc::clone(&self.store), self.address.path_of(path)));
        done.and_then(|done| done)
            .map_err(|error| error.context(format!("cannot {verb} {}", self.address.join(path))))
    }

    fn confirm_lease(&self) -> Result<()> {
        let doubted =
            self.lease.lock().clone().filter(|lease| lease.renewed.lock().elapsed() > EXPIRY / 2);
        doubted.map_or(Ok(()), |lease| {
            self.at("keep", "lock", |_, _| async move { lease.renew().await })
        })
    }
}

impl Storage for Bucket {
    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.confirm_lease()?;
        self.at("write", path, |store, path| async move {
            Ok(store.put(&path, bytes.into()).await.map(drop)?)
        })
    }

    fn get(&self, path: &str, range: Option<Range<u64>>) -> Result<Option<Vec<u8>>> {
        self.at("read", path, |store, path| async move {
            let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
            let Some(found) = unless_missing(store.get_opts(&path, options).await)? else {
                return Ok(None);
            };
            Ok(Some(found.bytes().await?.into()))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.at("list", folder, |store, folder| async move {
            let listed = store.list_with_delimiter(Some(&folder)).await?;
            let all = listed
                .common_prefixes
                .iter()
                .chain(listed.objects.iter().map(|object| &object.location));
            Ok(all.filter_map(Path::filename).map(String::from).collect())
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.confirm_lease()?;
        self.at("remove", path, |store, path| async move {
            let within = store.list_with_delimiter(Some(&path)).await?.objects;
            for file in within.iter().map(|object| &object.location).chain([&path]) {
                unless_missing(store.delete(file).await)?;
            }
            Ok(())
        })
    }

    fn lock(&self) -> Result<bool> {
        let lease = self.at("lock", "lock", Lease::take)?;
        *self.lease.lock() = lease.clone();
        Ok(lease.is_some())
    }

    fn unlock(&self) {
        if let Some(lease) = self.lease.lock().take() {
            let _ = self.reactor.run(async move { lease.write(true).await });
        }
    }
}

/// The object `lock` holds its owner and a number that changes, or nothing if it is free.
struct Lease {
    store: Arc<AmazonS3>,
    path: Path,
    owner: String,
    renewed: Mutex<Instant>,
    /// Has the owner's own writes take turns.
    writing: tokio::sync::Mutex<()>,
}

impl Lease {
    async fn take(store: Arc<AmazonS3>, path: Path) -> Result<Option<Arc<Self>>> {
        let owner = format!("{:032x}", fastrand::Rng::new().u128(..));
        let lease = Arc::new(Self {
            store,
            path,
            owner,
            renewed: Mutex::new(Instant::now()),
            writing: Default::default(),
        });
        let (began, (mut mode, first)) = (Instant::now(), lease.read().await?);
        if !first.is_empty() {
            tracing::info!(
                "the checkpoints are locked; waiting up to {EXPIRY:?} to see whether their job still runs"
            );
        }
        let mut content = first.clone();
        while !content.is_empty() && began.elapsed() < EXPIRY {
            tokio::time::sleep(RENEWAL / 2).await;
            (mode, content) = lease.read().await?;
            if !content.is_empty() && content != first {
                return Ok(None);
            }
        }
        match lease.store.put_opts(&lease.path, lease.content().into(), mode.into()).await {
            Err(StoreError::Precondition { .. } | StoreError::AlreadyExists { .. }) => {
                return Ok(None);
            }
            written => drop(written?),
        }
        let renewing = Arc::clone(&lease);
        tokio::spawn(async move {
            loop {
                // If this goes on failing, the next write says why.
                let _ = renewing.renew().await;
                tokio::time::sleep(RENEWAL).await;
            }
        });
        Ok(Some(lease))
    }

    fn content(&self) -> String {
        format!("{} {}\n", self.owner, fastrand::u64(..))
    }

    /// Its content, and how to replace only that.
    async fn read(&self) -> Result<(PutMode, Vec<u8>)> {
        let Some(found) = unless_missing(self.store.get(&self.path).await)? else {
            return Ok((PutMode::Create, Vec::new()));
        };
        let version =
            UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
        Ok((PutMode::Update(version), found.bytes().await?.into()))
    }

    async fn renew(&self) -> Result<()> {
        self.write(false).await
    }

    async fn write(&self, releases: bool) -> Result<()> {
        let _turn = self.writing.lock().await;
        let (began, (mode, content)) = (Instant::now(), self.read().await?);
        if !content.starts_with(self.owner.as_bytes()) {
            return Err(Error::refusal("another job has taken over the checkpoints"));
        }
        let content = if releases { String::new() } else { self.content() };
        self.store.put_opts(&self.path, content.into(), mode.into()).await.map_err(Error::from)?;
        *self.renewed.lock() = began;
        Ok(())
    }
}
