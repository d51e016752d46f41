// A GitHub host for the real `gh`, written from GitHub's API documents, with the one repository acme/shop.
//
// `gh` sends every request to a local socket, and git reaches a bare repository through a script in ssh's place.
// Like GitHub, the mock refuses a whole review if one of its comments is not inside a hunk.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { which } from "../support/world.js";

const HOST = "github.test";
const TOKEN = "dummy-github-token";
/** Fewer than `gh` asks for, so that every list has several pages. */
const PAGE_SIZE = 2;
const TEXT_LIMIT = 65_536;

/** Signs the world's `gh` in to a new mock, and makes its repository the project's `origin`. */
export async function startGitHub(w) {
  const github = new GitHub(w);
  const server = createServer((req, res) => github.serve(req, res).catch((error) => res.destroy(error)));
  const socket = `${w.root}/github.sock`;
  await once(server.listen(socket), "listening");
  w.leaving.push(() => server.close().closeAllConnections());

  fs.symlinkSync(which("gh"), `${w.root}/bin/gh`);
  Object.assign(w.env, { GH_NO_UPDATE_NOTIFIER: "1", GH_TELEMETRY: "false" });
  w.write(`${w.home}/.config/gh/config.yml`, `version: "1"\nhttp_unix_socket: ${socket}\n`);
  // With two logins, a call that does not name its host goes to neither.
  const logins = [HOST, "other.test"].map((host) => `${host}:\n  user: ann\n  oauth_token: ${TOKEN}\n`);
  github.logins = w.write(`${w.home}/.config/gh/hosts.yml`, logins.join(""));

  fs.mkdirSync(github.bare);
  github.git("init", "-q", "--bare", "-b", "main");
  const ssh = w.write(
    `${w.root}/ssh.sh`,
    `case $2 in *upload*) s=upload;; *) s=receive;; esac\ngit $s-pack ${github.bare}\n`,
  );
  const settings = `[core]\nsshCommand = sh ${ssh}\n[ssh]\nvariant = simple\n`;
  const remote = `[remote "origin"]\nurl = git@${HOST}:acme/shop.git\nfetch = +refs/heads/*:refs/remotes/origin/*\n`;
  fs.appendFileSync(`${w.home}/.gitconfig`, settings);
  fs.appendFileSync(`${w.project}/.git/config`, remote);
  return github;
}

class GitHub {
  constructor(w) {
    this.env = w.env;
    this.bare = `${w.root}/github.git`;
    this.login = "ann";
    this.pulls = [];
    /** Issues as the API gives them, each with its `number`. */
    this.issues = [];
    /** Every request to create a review, including those that were refused. */
    this.posts = [];
    /** The files whose patch is left out, as that of a large file is. */
    this.large = [];
    /** Given a request to create a review, it may return `[status, body]` to answer in the mock's place. */
    this.intercept = () => undefined;
  }

  git(...args) {
    return execFileSync(`${this.env.PATH}/git`, args, { cwd: this.bare, env: this.env, encoding: "utf8" }).trimEnd();
  }

  /** Opens a pull request whose head is the ref `ref`. `owner` is that of the fork which has `branch`. */
  open({ branch, ref = `refs/heads/${branch}`, owner = "acme", base = "main", title = "Add discounts", body = null }) {
    const number = this.pulls.length + 1;
    const url = `https://${HOST}/acme/shop/pull/${number}`;
    const pull = { number, url, branch, ref, owner, base, title, body, state: "open", reviews: [], comments: [] };
    this.pulls.push(pull);
    return pull;
  }

  async serve(req, res) {
    const url = new URL(req.url, `https://${req.headers.host}`);
    const sent = await text(req);
    let [status, body] = await this.answer(req, url, sent ? JSON.parse(sent) : null);
    const headers = { "content-type": "application/json; charset=utf-8" };
    if (Array.isArray(body)) {
      const page = Number(url.searchParams.get("page") ?? 1);
      url.searchParams.set("page", String(page + 1));
      if (body.length > page * PAGE_SIZE) headers.link = `<${url}>; rel="next"`;
      body = body.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
    }
    res.writeHead(status, headers).end(JSON.stringify(body));
  }

  async answer(req, url, sent) {
    const notFound = [404, { message: "Not Found" }];
    if (url.host !== HOST) return notFound;
    if (req.headers.authorization !== `token ${TOKEN}`) return [401, { message: "Bad credentials" }];
    if (url.pathname === "/api/graphql") return [200, this.query(sent)];

    const [, sha] = url.pathname.match(/^\/api\/v3\/repos\/acme\/shop\/git\/commits\/(\w+)$/) ?? [];
    if (sha) return [200, { sha, tree: { sha: this.git("rev-parse", `${sha}^{tree}`) } }];
    const [, branch] = url.pathname.match(/^\/api\/v3\/repos\/acme\/shop\/git\/ref\/heads\/(.+)$/) ?? [];
    const tip = branch && this.tipOf(decodeURIComponent(branch));
    if (tip) return [200, { object: { sha: tip } }];
    if (url.pathname === "/api/v3/repos/ann/shop") return [200, { full_name: "ann/shop", fork: true }];
    if (url.pathname === "/api/v3/repos/acme/shop/pulls")
      return req.method === "POST" ? this.createPull(sent) : [200, this.openPullsOf(url.searchParams.get("head"))];
    const issue = this.issues.find(({ number }) => url.pathname === `/api/v3/repos/acme/shop/issues/${number}`);
    if (issue) return [200, issue];

    const [, number, list = ""] = url.pathname.match(/^\/api\/v3\/repos\/acme\/shop\/pulls\/(\d+)(\/\w+)?$/) ?? [];
    const pull = this.pulls[Number(number) - 1];
    if (!pull) return notFound;
    switch (`${req.method} ${list}`) {
      case "GET ":
        return [200, this.details(pull)];
      case "GET /files":
        return [200, this.files(pull)];
      case "GET /reviews":
        return [200, pull.reviews];
      case "GET /comments":
        return [200, pull.comments];
      case "POST /reviews":
        this.posts.push(sent);
        return (await this.intercept(sent)) ?? this.createReview(pull, sent);
      default:
        return notFound;
    }
  }

  /** The last commit of a branch, or an empty text. */
  tipOf(branch) {
    return this.git("for-each-ref", "--format=%(objectname)", `refs/heads/${branch}`);
  }

  /** `head` is written as `owner:branch`. */
  openPullsOf(head) {
    const found = this.pulls.filter(({ owner, branch, state }) => `${owner}:${branch}` === head && state === "open");
    return found.map((pull) => this.details(pull));
  }

  createPull({ title, body, head, base, draft }) {
    const [owner, branch] = head.split(":");
    const isValid = title && this.tipOf(branch) && this.tipOf(base) && this.openPullsOf(head).length === 0;
    if (!isValid) return [422, { message: "Validation Failed" }];
    return [201, this.details(Object.assign(this.open({ branch, owner, base, title, body }), { draft }))];
  }

  /** Answers the queries of `gh repo view`, `gh pr view` and `gh pr list`, and the question of who is signed in. */
  query({ query, variables = {} }) {
    if (/viewer\s*\{/.test(query)) return { data: { viewer: { login: this.login } } };
    if (query.includes("query RepositoryInfo"))
      return { data: { repository: { url: `https://${HOST}/acme/shop`, defaultBranchRef: { name: "main" } } } };
    const node = (pull) => ({
      id: `PR_${pull.number}`,
      number: pull.number,
      url: pull.url,
      state: pull.state.toUpperCase(),
      baseRefName: pull.base,
      headRefName: pull.branch,
      isCrossRepository: pull.owner !== "acme",
      headRepositoryOwner: { login: pull.owner },
    });
    if (query.includes("pullRequest(")) {
      const pull = this.pulls[variables.pr_number - 1];
      if (pull) return { data: { repository: { pullRequest: node(pull) } } };
      const message = `Could not resolve to a PullRequest with the number of ${variables.pr_number}.`;
      const errors = [{ type: "NOT_FOUND", path: ["repository", "pullRequest"], message }];
      return { data: { repository: { pullRequest: null } }, errors };
    }
    if (!query.includes("pullRequests(")) return { errors: [{ message: `mock: unknown query ${query}` }] };
    const states = variables.states ?? variables.state;
    const ofBranch = this.pulls.filter(({ branch }) => branch === (variables.headRefName ?? variables.headBranch));
    const nodes = ofBranch.map(node).filter(({ state }) => !states || states.includes(state));
    const pullRequests = { nodes, totalCount: nodes.length, pageInfo: { hasNextPage: false } };
    return { data: { repository: { pullRequests, defaultBranchRef: { name: "main" } } } };
  }

  details(pull) {
    const repo = (owner) => ({ clone_url: `https://${HOST}/${owner}/shop.git` });
    const [base, head] = this.git("rev-parse", pull.base, pull.ref).split("\n");
    return {
      number: pull.number,
      state: pull.state,
      title: pull.title,
      body: pull.body,
      base: { ref: pull.base, sha: base, repo: repo("acme") },
      head: { ref: pull.branch, sha: head, repo: repo(pull.owner) },
    };
  }

  files(pull) {
    const sections = this.git("diff", `${pull.base}...${pull.ref}`).split(/^diff --git /m);
    return sections.slice(1).map((section) => {
      const filename = section.match(/ b\/(.*)/)[1];
      const patch = section.match(/^@@.*[^\n]/ms)?.[0];
      return this.large.includes(filename) ? { filename } : { filename, patch };
    });
  }

  createReview(pull, { commit_id, event, body, comments = [] }) {
    const files = this.files(pull);
    const errors = comments.flatMap((comment) => faultOf(comment, files) ?? []);
    if (event && !body) errors.push("Body is required");
    if ([body, ...comments.map((comment) => comment.body)].some((text) => [...text].length > TEXT_LIMIT))
      errors.push(`Body is too long (maximum is ${TEXT_LIMIT} characters)`);
    if (!this.git("rev-list", `${pull.base}..${pull.ref}`).split("\n").includes(commit_id))
      errors.push("The commitOID is not part of the pull request");
    if (pull.reviews.some(({ state, user }) => state === "PENDING" && user.login === this.login))
      errors.push("User can only have one pending review per pull request");
    if (errors.length > 0) return [422, { message: "Unprocessable Entity", errors }];

    const user = { login: this.login };
    const review = { id: 100 + pull.reviews.length, user, body, commit_id, state: event ? "COMMENTED" : "PENDING" };
    pull.reviews.push(review);
    pull.comments.push(...comments.map((comment) => ({ ...comment, user })));
    return [200, review];
  }
}

/** Why GitHub would refuse an inline comment, if it would. */
function faultOf({ path, line, side = "RIGHT", start_line, start_side }, files) {
  const patch = files.find(({ filename }) => filename === path)?.patch ?? "";
  const hunks = [...patch.matchAll(/^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/gm)];
  const hunkOf = (number, side) =>
    hunks.findIndex((hunk) => {
      const [first, count = 1] = side === "LEFT" ? hunk.slice(1, 3) : hunk.slice(3, 5);
      return number >= Number(first) && number < Number(first) + Number(count);
    });
  if (hunkOf(line, side) < 0) return "Pull request review thread line must be part of the diff";
  if (start_line === undefined) return undefined;
  if (start_line >= line) return "Pull request review thread start line must precede the end line.";
  if (hunkOf(start_line, start_side) !== hunkOf(line, side))
    return "Pull request review thread start line must be part of the same hunk as the line.";
  return undefined;
}
