//! Z.ai's ZCode, run as `zcode --json --prompt`.

use super::Document;
use crate::{
    backends::{
        Backend, Cli, Launch, Plan, Request, Scratch,
        args::{Rules, option, words},
        isolation, prompt,
        route::Routes,
    },
    model::{Error, ErrorKind, Result, Tier},
};

pub struct Zcode;

static CLI: Cli = Cli { program: "zcode", login: "zcode login", config_dir: ("", ".zcode"), ..Cli::UNKNOWN };

/// Its plan mode is unproven, and its edit modes are reported to write nothing when headless.
const ROUTES: Routes = Routes { subprocess: &[Tier::Yolo], acp: &[] };

const ARGS: Rules = Rules {
    model: &["--model"],
    harmless: &[],
    reserved: &["--cwd", "--mode", "--output-format", "--prompt", "--resume", "-p"],
};

const LONG_PROMPT: &str = "message.md";

impl Backend for Zcode {
    fn name(&self) -> &'static str {
        "zcode"
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }

    fn routes(&self) -> Routes {
        ROUTES
    }

    fn takes_effort(&self) -> bool {
        false
    }

    fn plan(&self, request: &Request) -> Result<Plan> {
        let transport = ROUTES.choose(self.name(), request, false)?;
        isolation::check_lane(self.name(), request)?;
        if !request.isolation.tool_credentials {
            return Err(Error::new(
                ErrorKind::IsolationRequired,
                "zcode's tools can read the keys in its own settings.",
            )
            .hint("Pass --allow-tool-credentials to accept that."));
        }
        let (None, extra) = ARGS.sort(request)? else {
            return Err(Error::new(ErrorKind::BackendUnsupported, "zcode cannot be given a model.")
                .hint("Name none, and choose it in ZCode's own settings."));
        };
        let (mut message, mut scratch) = (prompt::message(request), None);
        if !prompt::fits_an_argument(&message) {
            let whole = std::mem::replace(&mut message, format!("Your task is in the attached {LONG_PROMPT}."));
            let files = vec![(LONG_PROMPT.into(), whole)];
            scratch = Some(Scratch { root: request.scratch.to_owned(), files, mirror: None });
        }
        let permission_flags = words("--mode yolo");
        let args = [
            option("--cwd", Some(request.cwd.display())),
            words("--json --no-color"),
            permission_flags.clone(),
            option("--resume", request.resume),
            option("--attach", scratch.as_ref().map(|_| request.scratch.join(LONG_PROMPT).display().to_string())),
            extra,
            option("--prompt", Some(message)),
        ];
        let driver =
            Box::new(Document { cli: &CLI, keys: ("response", "sessionId"), served: None, printed: String::new() });
        let plan = Plan::new(Launch::Process { args: args.concat(), env: Vec::new() }, transport, driver);
        Ok(Plan { permission_flags, scratch, withheld: isolation::provider_keys(request.env), ..plan })
    }
}
