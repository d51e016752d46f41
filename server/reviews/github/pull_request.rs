//! Finds a pull request as `gh` would, and reads what GitHub says of it.

use crate::{
    host::{
        git::Git,
        github::{Gh, repository::is_plain},
    },
    model::{Env, Error, ErrorKind, Result},
};
use serde::{Deserialize, de::DeserializeOwned};
use std::path::Path;

pub struct PullRequest {
    pub(super) gh: Gh,
    pub(super) address: Address,
    pub(super) details: Details,
}

/// Where a pull request is. Every part is made of characters that mean nothing in a URL or to `gh`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Address {
    /// Its web page.
    pub url: String,
    pub host: String,
    /// The repository that it would be merged into, as `owner/name`.
    pub repository: String,
    pub number: u64,
}

#[derive(Deserialize)]
pub(super) struct Details {
    state: String,
    title: String,
    body: Option<String>,
    pub base: Tip,
    pub head: Tip,
}

/// The last commit of a branch.
#[derive(Deserialize)]
pub(super) struct Tip {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    /// A fork that was deleted has none.
    pub repo: Option<Repository>,
}

#[derive(Deserialize, PartialEq)]
pub(super) struct Repository {
    pub clone_url: String,
}

/// What `gh pr` prints for `--json=url`.
#[derive(Deserialize)]
struct Link {
    url: String,
}

impl PullRequest {
    /// The pull request with this number, in the repository that `gh` chooses for `cwd`.
    pub async fn numbered(cwd: &Path, number: u64, env: &Env) -> Result<Self> {
        let gh = Gh::new(cwd, env)?;
        let missing = || {
            Error::new(ErrorKind::NotFound, format!("This repository has no pull request #{number}."))
                .hint("`gh pr list` lists them, and `gh repo set-default` chooses the repository.")
        };
        // To `gh`, 0 and a number beyond 32 bits are not numbers.
        if number == 0 || i32::try_from(number).is_err() {
            return Err(missing());
        }
        match gh.json::<Link>(&["pr", "view", &number.to_string(), "--json=url"]).await {
            Ok(link) => Self::at(gh, Address::parse(&link.url)?).await,
            Err(error) if error.kind == ErrorKind::NotFound => Err(missing()),
            Err(error) => Err(error),
        }
    }

    /// The open pull request of a branch, or without one, of the branch that is checked out. Forks may have branches of
    /// the same name, so one whose head is `commit` is preferred.
    pub(super) async fn of_branch(cwd: &Path, branch: Option<&str>, commit: Option<&str>, env: &Env) -> Result<Self> {
        let gh = Gh::new(cwd, env)?;
        let current = Git::new(cwd, env)?.line(["symbolic-ref", "--quiet", "HEAD"]).await.unwrap_or_default();
        let current = current.strip_prefix("refs/heads/");
        let Some(branch) = branch.or(current) else {
            return Err(Error::new(ErrorKind::NotFound, "No branch is checked out, so its pull request is unknown.")
                .hint("Name the pull request with `--pr N`."));
        };
        // Only for the current branch does `gh` follow git's settings to a fork, or to a branch of another name.
        if Some(branch) == current {
            match gh.json::<Link>(&["pr", "view", "--json=url"]).await {
                Ok(link) => {
                    let found = Self::at(gh.clone(), Address::parse(&link.url)?).await?;
                    if found.details.state == "open" {
                        return Ok(found);
                    }
                }
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        let links: Vec<Link> = gh.json(&["pr", "list", &format!("--head={branch}"), "--json=url"]).await?;
        let mut of_same_repository = None;
        for link in links {
            let found = Self::at(gh.clone(), Address::parse(&link.url)?).await?;
            if Some(found.head()) == commit {
                return Ok(found);
            }
            if of_same_repository.is_none() && !found.is_from_fork() {
                of_same_repository = Some(found);
            }
        }
        of_same_repository.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("No open pull request was found for `{branch}`."))
                .hint("Open one with `gh pr create`, or name it with `--pr N`.")
        })
    }

    pub(super) async fn at(gh: Gh, address: Address) -> Result<Self> {
        let details: Details = gh.get(&address.host, &address.api_path()).await?;
        // The ids are the only words of a pull request that reach a command line.
        for id in [&details.base.sha, &details.head.sha] {
            if ![40, 64].contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                return Err(Error::new(ErrorKind::ProviderError, format!("GitHub gave {id:?} as a commit's id.")));
            }
        }
        Ok(Self { gh, address, details })
    }

    /// Reads one of the pull request's lists: `files`, `reviews` or `comments`.
    pub(super) async fn list<T: DeserializeOwned>(&self, what: &str) -> Result<Vec<T>> {
        self.gh.list(&self.address.host, &format!("{}/{what}", self.address.api_path())).await
    }

    pub fn head(&self) -> &str {
        &self.details.head.sha
    }

    pub fn base_branch(&self) -> &str {
        &self.details.base.branch
    }

    /// Names the pull request as GitHub does, as in `acme/shop#12`.
    pub fn label(&self) -> String {
        format!("{}#{}", self.address.repository, self.address.number)
    }

    /// The name under which its reviews share dismissals. A fork's branch must not pass for the owner's branch of the same
    /// name, so it is given a name that no branch can have.
    pub fn branch(&self) -> String {
        if self.is_from_fork() { format!("pull request {}", self.label()) } else { self.details.head.branch.clone() }
    }

    /// The title and the description, in the form of a commit message.
    pub fn message(&self) -> String {
        let Details { title, body, .. } = &self.details;
        let body = body.as_deref().unwrap_or_default();
        format!("Pull request #{}: {title}\n\n{body}", self.address.number).trim_end().to_owned()
    }

    fn is_from_fork(&self) -> bool {
        self.details.head.repo != self.details.base.repo
    }
}

impl Address {
    fn parse(url: &str) -> Result<Self> {
        let parts: Vec<&str> = url.split('/').collect();
        if let ["https:" | "http:", "", host, owner, name, "pull", number] = parts[..]
            && [host, owner, name].into_iter().all(is_plain)
            && let Ok(number) = number.parse()
        {
            let repository = format!("{owner}/{name}");
            return Ok(Self { url: url.to_owned(), host: host.to_owned(), repository, number });
        }
        Err(Error::new(ErrorKind::ProviderError, format!("`gh` gave {url:?} as the address of a pull request.")))
    }

    pub fn api_path(&self) -> String {
        format!("repos/{}/pulls/{}", self.repository, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_address_is_used() {
        let address = Address::parse("https://git.example/acme/-shop.js/pull/12").unwrap();
        assert_eq!((&*address.host, &*address.api_path()), ("git.example", "repos/acme/-shop.js/pulls/12"));
        for url in [
            "javascript://git.example/a/b/pull/1",
            "https://git.example/a/../pull/1",
            "https://git.example/{owner}/b/pull/1",
            "https://git.example/a/b?c/pull/1",
            "https://git.example/a/b/issues/1",
        ] {
            assert!(Address::parse(url).is_err(), "{url}");
        }
    }
}
