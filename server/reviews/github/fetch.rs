//! Fetches the commits of a pull request by their ids, so that no ref is written and no branch's name is passed to git.

use super::pull_request::{Address, PullRequest};
use crate::{
    host::git::Git,
    model::{Error, ErrorKind, Result},
};

impl PullRequest {
    /// Fetches what `git` lacks into its object folder, and returns the commit that the pull request starts from.
    pub async fn fetch(&self, git: &Git) -> Result<String> {
        let base = self.details.base.sha.as_str();
        let head = self.head();
        let offline = git.clone().offline();
        // A fetch that was cut off may have left a commit without its files.
        let walk = ["rev-list", "--quiet", "--objects", base, head, "--not", "--all"];
        if offline.try_run(walk, b"").await?.code != Some(0) {
            self.download(git).await?;
        }
        if git.line(["rev-parse", "--is-shallow-repository"]).await? == "true" {
            // Where the history of either side is cut off, a common ancestor may be missing, or may not be the latest.
            let cut_off = offline.line(["rev-list", "--max-parents=0", &format!("{base}...{head}")]).await?;
            if !cut_off.is_empty() {
                let message = format!("This clone is shallow, and lacks the commit that {} starts from.", self.label());
                return Err(Error::new(ErrorKind::GitFailed, message)
                    .hint("Run `git fetch --unshallow`. In GitHub Actions, check out with `fetch-depth: 0`."));
            }
        }
        let found = offline.try_run(["merge-base", base, head], b"").await?;
        match found.code {
            Some(0) => Ok(String::from_utf8_lossy(&found.stdout).trim_end().to_owned()),
            Some(1) => Err(Error::invalid(format!("{} has no commit in common with its base.", self.label()))),
            _ => Err(found.failure("merge-base")),
        }
    }

    async fn download(&self, git: &Git) -> Result<()> {
        let remotes = git.try_run(["config", "-z", "--get-regexp", "^remote[.].*[.]url$"], b"").await?.stdout;
        let remotes = String::from_utf8_lossy(&remotes);
        let urls: Vec<&str> = remotes.split('\0').filter_map(|entry| Some(entry.split_once('\n')?.1)).collect();
        // The user's own remote knows how they sign in. The base repository has the commits of forks too.
        let own_page = self.address.url.rsplit_once("/pull/").map_or("", |(repository, _)| repository);
        let web_url = format!("{own_page}.git");
        let url = remote_of(&self.address, &urls).unwrap_or(&web_url);

        let mut git = git.clone().with_long_timeout();
        let mut outcome = self.fetch_from(&git, url).await;
        if outcome.is_err()
            && let Some(helper) = self.gh.credential_helper()
        {
            // In CI, often only `gh` has a login. The empty value keeps other helpers from storing its token.
            git = git.setting("credential.helper", "").setting("credential.helper", &helper);
            outcome = self.fetch_from(&git, &web_url).await.or(outcome);
        }
        outcome
            .map_err(|error| Error { message: format!("Could not fetch {}. {}", self.label(), error.message), ..error })
    }

    /// A URL is given instead of a remote's name, since git may update the refs of a named remote.
    async fn fetch_from(&self, git: &Git, url: &str) -> Result<()> {
        let args = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-gc",
            "--no-write-commit-graph",
            "--",
            url,
            &self.details.base.sha,
            self.head(),
        ];
        git.run(args).await.map(drop)
    }
}

/// The URL among `urls` of the pull request's repository. Its host may be an alias from the user's SSH settings.
fn remote_of<'a>(address: &Address, urls: &[&'a str]) -> Option<&'a str> {
    let repository = address.repository.to_lowercase();
    let has_path = |url: &&str| {
        let url = url.to_lowercase();
        let path = url.trim_end_matches('/').trim_end_matches(".git");
        path.strip_suffix(&repository).is_some_and(|rest| rest.ends_with(['/', ':']))
    };
    urls.iter().copied().filter(has_path).min_by_key(|url| !url.contains(&address.host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_remote_is_found() {
        let address =
            Address { url: String::new(), host: "git.example".into(), repository: "acme/shop".into(), number: 1 };
        let fork = "git@git.example:not-acme/shop.git";
        let mirror = "https://mirror.example/acme/shop";
        for url in ["git@git.example:Acme/Shop.git", "https://git.example/acme/shop/"] {
            assert_eq!(remote_of(&address, &[fork, mirror, url]), Some(url));
        }
        assert_eq!(remote_of(&address, &[fork, "work:acme/shop"]), Some("work:acme/shop"));
        assert_eq!(remote_of(&address, &[fork]), None);
    }
}
