//! A repository on GitHub: its branches, its issues, and the pull requests that are opened against it.

use super::Gh;
use crate::model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize, de::IgnoredAny};

pub struct Repository {
    gh: Gh,
    pub host: String,
    /// As in `owner/name`.
    pub name: String,
    /// An empty repository has none.
    pub default_branch: Option<String>,
}

#[derive(Serialize)]
pub struct NewPullRequest<'a> {
    pub title: &'a str,
    pub body: &'a str,
    /// As in `owner:branch`.
    pub head: &'a str,
    pub base: &'a str,
    pub draft: bool,
}

#[derive(Deserialize)]
pub struct PullRequest {
    pub number: u64,
    state: String,
    pub base: Branch,
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
}

#[derive(Deserialize)]
pub struct Issue {
    pub title: String,
    pub body: Option<String>,
    pub state: String,
    #[serde(rename = "html_url")]
    pub url: String,
    /// GitHub also lists pull requests as issues, with this field.
    pull_request: Option<IgnoredAny>,
}

impl Repository {
    /// The repository that `gh` chooses for its folder. Asking for it also proves that `gh` is signed in.
    pub async fn find(gh: Gh) -> Result<Self> {
        #[derive(Deserialize)]
        struct View {
            url: String,
            #[serde(rename = "defaultBranchRef")]
            default_branch: Option<Named>,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        let View { url, default_branch } = gh.json(&["repo", "view", "--json=url,defaultBranchRef"]).await?;
        let parts: Vec<&str> = url.split('/').collect();
        match parts[..] {
            ["https:" | "http:", "", host, owner, name] if [host, owner, name].into_iter().all(is_plain) => Ok(Self {
                gh,
                host: host.to_owned(),
                name: format!("{owner}/{name}"),
                default_branch: default_branch.map(|branch| branch.name).filter(|name| !name.is_empty()),
            }),
            _ => Err(Error::new(ErrorKind::ProviderError, format!("`gh` gave {url:?} as a repository's address."))),
        }
    }

    /// The last commit of a branch, if there is such a branch.
    pub async fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Reference {
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: String,
        }

        let segments: Vec<String> = branch.split('/').map(encode).collect();
        let path = format!("repos/{}/git/ref/heads/{}", self.name, segments.join("/"));
        match self.gh.get::<Reference>(&self.host, &path).await {
            // The id goes on git's command line.
            Ok(found) if found.object.sha.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(Some(found.object.sha)),
            Ok(_) => Err(Error::new(ErrorKind::ProviderError, format!("GitHub gave no commit for {branch}."))),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The owner of the repository `name`, provided that a pull request can come from it: it is this one or a fork.
    pub async fn owner_of_head(&self, name: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Details {
            fork: bool,
            full_name: String,
        }

        let owner_of = |name: &str| name.split_once('/').map(|(owner, _)| owner.to_owned());
        if name.eq_ignore_ascii_case(&self.name) {
            return Ok(owner_of(&self.name));
        }
        if !name.split('/').all(is_plain) {
            return Ok(None);
        }
        match self.gh.get::<Details>(&self.host, &format!("repos/{name}")).await {
            // GitHub still answers to the old name of a repository that was renamed.
            Ok(details) if details.fork || details.full_name == self.name => Ok(owner_of(&details.full_name)),
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            _ => Ok(None),
        }
    }

    pub async fn issue(&self, number: u64) -> Result<Issue> {
        match self.gh.get::<Issue>(&self.host, &format!("repos/{}/issues/{number}", self.name)).await {
            Ok(issue) if issue.pull_request.is_some() => {
                Err(Error::invalid(format!("#{number} of {} is a pull request, not an issue.", self.name)))
            }
            Err(error) if error.kind == ErrorKind::NotFound => {
                Err(Error::new(ErrorKind::NotFound, format!("{} has no issue #{number}.", self.name)))
            }
            other => other,
        }
    }

    pub async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.gh.get(&self.host, &format!("repos/{}/pulls/{number}", self.name)).await
    }

    /// Finds the open pull request of `head`, which is written as `owner:branch`.
    pub async fn open_pull_request_of(&self, head: &str) -> Result<Option<PullRequest>> {
        let path = format!("repos/{}/pulls?state=open&head={}", self.name, encode(head));
        Ok(self.gh.get::<Vec<PullRequest>>(&self.host, &path).await?.into_iter().next())
    }

    pub async fn create_pull_request(&self, new: &NewPullRequest<'_>) -> Result<PullRequest> {
        let body = serde_json::to_vec(new).map_err(Error::internal)?;
        self.gh.post(&self.host, &format!("repos/{}/pulls", self.name), &body).await
    }

    /// The web page of a pull request.
    pub fn url_of(&self, number: u64) -> String {
        format!("https://{}/{}/pull/{number}", self.host, self.name)
    }
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }
}

/// Whether a part of an address has only characters that mean nothing in a URL or to `gh`.
pub fn is_plain(name: &str) -> bool {
    !name.trim_matches('.').is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
