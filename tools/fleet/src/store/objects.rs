//! A bucket or a folder, through `object_store`.

use super::{Entry, Refusal, Reply, Request};
use crate::pack::MOST_BYTES;
use anyhow::{Result, anyhow};
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

pub struct Objects {
    pub store: Box<dyn ObjectStore>,
    /// Taken out of every message.
    pub secrets: Vec<String>,
}

impl Objects {
    /// `shown` names the store in errors.
    pub async fn answer(&self, path: &str, request: Request, shown: &str) -> Result<Reply> {
        let is_read = matches!(request, Request::Get | Request::Describe);
        let error = match self.perform(&Path::from(path), request).await {
            Ok(reply) => return Ok(reply),
            Err(Error::AlreadyExists { .. }) => return Ok(Reply::Done),
            Err(error) => error,
        };
        let is_missing = matches!(error, Error::NotFound { .. });
        let cause = cause(&error.into(), &self.secrets);
        let has = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        let refusal = match () {
            () if has(&["NoSuchBucket", "ContainerNotFound"]) => {
                format!("the bucket of {shown} does not exist; create it, or correct the URL")
            }
            () if is_missing && is_read => return Ok(Reply::Missing),
            () if has(&["Quota", "RequestTimeout"]) => return Err(anyhow!(cause)),
            () if has(&["Permission denied", "Read-only file system"]) => {
                format!("{shown} denies this user: {cause}")
            }
            () if has(&["Received redirect", "AuthorizationHeaderMalformed"]) => {
                format!("{shown} may be in another region; check AWS_REGION: {cause}")
            }
            () if has(&["400 Bad Request", "401 Unauthorized", "403 Forbidden"]) => {
                format!("{shown} refuses the credentials, which are wrong or lack a right: {cause}")
            }
            () => return Err(anyhow!(cause)),
        };
        Err(Refusal(refusal).into())
    }

    async fn perform(&self, path: &Path, request: Request) -> object_store::Result<Reply> {
        let entry = |object: ObjectMeta| Entry {
            name: object.location.filename().unwrap_or_default().to_owned(),
            size: object.size,
            milliseconds: object.last_modified.timestamp_millis().max(0) as u64,
        };
        Ok(match request {
            Request::Get => match self.store.get(path).await? {
                // It then counts as damaged.
                object if object.meta.size > MOST_BYTES as u64 => Reply::Bytes(Vec::new()),
                object => Reply::Bytes(object.bytes().await?.into()),
            },
            Request::Describe => Reply::Listing(vec![entry(self.store.head(path).await?)]),
            Request::Put { bytes, replaces } => {
                let mode = if replaces { PutMode::Overwrite } else { PutMode::Create };
                self.store.put_opts(path, bytes.into(), mode.into()).await.map(|_| Reply::Done)?
            }
            Request::List { after } => {
                let listing = match after.is_empty() {
                    true => self.store.list(Some(path)),
                    false => self.store.list_with_offset(Some(path), &path.clone().join(after)),
                };
                let is_direct =
                    |it: &ObjectMeta| it.location.parts().count() == path.parts().count() + 1;
                let mut objects: Vec<_> = listing.try_collect().await?;
                objects.sort_by(|a, b| a.location.cmp(&b.location));
                Reply::Listing(objects.into_iter().filter(is_direct).map(entry).collect())
            }
            Request::Delete => self.store.delete(path).await.map(|()| Reply::Done)?,
        })
    }
}

/// In few words. A reply's body may repeat the request with its tokens, and an address may hold a signature.
pub fn cause(error: &anyhow::Error, secrets: &[String]) -> String {
    let text = error.root_cause().to_string();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    let start = text.split(['<', '{', '\n']).next().unwrap_or_default();
    let words = start.split(' ').map(|word| word.split('?').next().unwrap_or_default());
    let cause = words
        .chain(code.map(|(code, _)| code))
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    secrets.iter().fold(cause, |cause, secret| cause.replace(secret, "(secret)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_has_the_stores_code_and_no_secret() {
        let error =
            anyhow!("GET https://a/b?sig=one by two: 403 <Error><Code>Denied</Code><Token>three");
        assert_eq!(cause(&error, &["two".into()]), "GET https://a/b by (secret): 403 Denied");
    }
}
