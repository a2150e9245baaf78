//! The providers of buckets, and the variables that configure them.

use super::objects::{Objects, cause};
use anyhow::{Result, anyhow, ensure};
use memrezz_sync::secrets::{PREFIXES, is_secret};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use std::collections::BTreeMap;
use std::env;
use std::time::Duration;
use url::{Host, Url};

/// Lets a provider's library ask the machine's metadata service for credentials.
const MACHINE_ROLE: &str = "MEMREZZ_SYNC_MACHINE_ROLE";
/// The names that `az` has for two of the library's.
const ALIASES: [(&str, &str); 2] = [
    ("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"),
    ("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"),
];

struct Provider {
    scheme: &'static str,
    /// Any one of these, after the prefix, says where credentials come from.
    sources: &'static [&'static str],
    usual: &'static str,
}

/// In the order of [`PREFIXES`].
#[rustfmt::skip]
const PROVIDERS: [Provider; 3] = [
    Provider {
        scheme: "s3", usual: "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        sources: &["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "WEB_IDENTITY_TOKEN_FILE", "CONTAINER_CREDENTIALS_RELATIVE_URI",
            "CONTAINER_AUTHORIZATION_TOKEN_FILE", "METADATA_ENDPOINT", "SKIP_SIGNATURE"],
    },
    Provider {
        scheme: "gs", usual: "GOOGLE_APPLICATION_CREDENTIALS",
        sources: &["APPLICATION_CREDENTIALS", "SERVICE_ACCOUNT", "SERVICE_ACCOUNT_PATH", "SERVICE_ACCOUNT_KEY",
            "BEARER_TOKEN", "SKIP_SIGNATURE"],
    },
    Provider {
        scheme: "az", usual: "AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY",
        sources: &["STORAGE_ACCOUNT_KEY", "STORAGE_ACCESS_KEY", "STORAGE_SAS_KEY", "STORAGE_SAS_TOKEN", "STORAGE_TOKEN",
            "CLIENT_SECRET", "STORAGE_CLIENT_SECRET", "FEDERATED_TOKEN_FILE", "USE_AZURE_CLI", "STORAGE_USE_EMULATOR",
            "MSI_ENDPOINT", "SKIP_SIGNATURE"],
    },
];

/// Those of a provider. An empty one is unset, as a CI service leaves a secret that it withholds.
fn variables(prefix: &str) -> BTreeMap<String, String> {
    let all = env::vars_os().filter_map(|(name, value)| {
        Some((name.into_string().ok()?, value.to_str()?.trim().to_owned()))
    });
    all.filter(|(name, value)| name.starts_with(prefix) && !value.is_empty()).collect()
}

pub fn open(url: &Url) -> Result<Objects> {
    let mut providers = PROVIDERS.iter().zip(PREFIXES);
    let (provider, prefix) =
        providers.find(|(it, _)| it.scheme == url.scheme()).expect("the caller has looked");
    ensure!(url.has_host(), "it names no bucket");
    let mut variables = variables(prefix);
    for (alias, name) in ALIASES {
        if let Some(value) = variables.remove(alias) {
            variables.entry(name.to_owned()).or_insert(value);
        }
    }
    let has_source =
        provider.sources.iter().any(|it| variables.contains_key(&format!("{prefix}{it}")));
    let gcloud_login =
        env::home_dir().map(|it| it.join(".config/gcloud/application_default_credentials.json"));
    ensure!(
        has_source
            || provider.scheme == "gs" && gcloud_login.is_some_and(|it| it.exists())
            || env::var_os(MACHINE_ROLE).is_some_and(|it| it == "1"),
        "there are no credentials; set {}, or {MACHINE_ROLE}=1 to use this machine's own",
        provider.usual
    );
    let secrets = Vec::from_iter(
        variables.iter().filter(|(name, _)| is_secret(name)).map(|(_, it)| it.clone()),
    );
    let options = client_options(&variables, prefix)?;
    let store =
        build(url, &variables, options).map_err(|error| anyhow!(cause(&error, &secrets)))?;
    Ok(Objects {
        store: Box::new(PrefixStore::new(store, Path::from_url_path(url.path())?)),
        secrets,
    })
}

/// Plain HTTP is fine on loopback. Elsewhere the user must ask for it.
fn client_options(variables: &BTreeMap<String, String>, prefix: &str) -> Result<ClientOptions> {
    let (mut allows_http, permit) = (false, format!("{prefix}ALLOW_HTTP"));
    for (name, value) in variables.iter().filter(|(name, _)| {
        name.contains("ENDPOINT") && !name.contains("METADATA") && !name.contains("MSI")
    }) {
        let endpoint = Url::parse(value).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
        let endpoint =
            endpoint.ok_or_else(|| anyhow!("{name} is no URL; write it as https://host:port"))?;
        let is_loopback = match endpoint.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        ensure!(
            endpoint.scheme() == "https" || is_loopback || variables.contains_key(&permit),
            "{name} would send inputs and crashes unencrypted; use https://, or set {permit}=true"
        );
        allows_http |= endpoint.scheme() == "http" && is_loopback;
    }
    Ok(ClientOptions::new().with_allow_http(allows_http).with_timeout(Duration::from_secs(50)))
}

fn build(
    url: &Url,
    variables: &BTreeMap<String, String>,
    options: ClientOptions,
) -> Result<Box<dyn ObjectStore>> {
    // The next round tries again anyway.
    let retry = RetryConfig {
        max_retries: 1,
        retry_timeout: Duration::from_secs(5),
        ..RetryConfig::default()
    };
    macro_rules! configured {
        ($builder:ident) => {{
            let builder = $builder::new()
                .with_url(url.as_str())
                .with_retry(retry)
                .with_client_options(options);
            let known = variables
                .iter()
                .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
            Box::new(
                known
                    .fold(builder, |builder, (key, value)| builder.with_config(key, value))
                    .build()?,
            )
        }};
    }
    Ok(match url.scheme() {
        "s3" => configured!(AmazonS3Builder),
        "gs" => configured!(GoogleCloudStorageBuilder),
        _ => configured!(MicrosoftAzureBuilder),
    })
}
