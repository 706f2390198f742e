//! Chromium, driven over WebDriver.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Process, eventually};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: &str = "\u{E004}";
pub const ENTER: &str = "\u{E007}";
pub const LEFT: &str = "\u{E012}";

pub struct Browser {
    session: String,
    agent: ureq::Agent,
    _driver: Process,
}

impl Browser {
    /// With a laptop's screen.
    pub fn start() -> Self {
        let mut driver = Process::start(Command::new("chromedriver").arg("--port=0"));
        let port: u16 = eventually(|| {
            driver.assert_running();
            driver.stdout().split_once("successfully on port ")?.1.split('.').next()?.parse().ok()
        });
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --window-size=1280,800";
        let is_root = std::fs::metadata("/proc/self").unwrap().uid() == 0;
        let flags = Vec::from_iter(flags.split(' ').chain(is_root.then_some("--no-sandbox")));
        let agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}/session"), agent, _driver: driver };
        let wishes =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut reply =
            self.agent.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let text = reply.body_mut().read_to_string().unwrap();
        assert_eq!(reply.status(), 200, "{body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// The value of an expression in the page.
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that can be seen, with single spaces.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({})].filter(e => e.checkVisibility())",
            json!(selector)
        );
        let texts = self.eval(&format!(
            "{all}.map(e => (e.innerText ?? e.textContent).replace(/\\s+/g, ' ').trim())"
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until one of them holds `text`, without loading the page again.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        eventually(|| {
            let texts = self.texts(selector);
            assert!(std::time::Instant::now() < deadline, "no {text:?} in {texts:#?}");
            texts.iter().any(|seen| seen.contains(text)).then_some(())
        });
    }

    #[track_caller]
    fn find(&self, selector: &str, text: &str) -> Value {
        let is_it = format!("e => e.checkVisibility() && e.textContent.includes({})", json!(text));
        let found = self
            .eval(&format!("[...document.querySelectorAll({})].find({is_it})", json!(selector)));
        assert!(!found.is_null(), "no {selector} with {text:?}");
        found
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.post(
            &format!("/element/{}/click", self.find(selector, text)[ELEMENT].as_str().unwrap()),
            json!({}),
        );
    }

    pub fn hover(&self, selector: &str) {
        let element = self.find(selector, "");
        self.post(
            "/execute/sync",
            json!({"script": "arguments[0].scrollIntoView({block: 'center'})", "args": [element]}),
        );
        let step = json!({"type": "pointerMove", "origin": element, "x": 100, "y": 0});
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": [step]}]}),
        );
    }

    pub fn press(&self, keys: &str) {
        let steps = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|step| json!({"type": step, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(steps)}]}),
        );
    }

    /// Fails on anything in the console, on markup that came from a name, and on a page too wide.
    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
        assert_eq!(self.eval("document.querySelectorAll('img, u, body script').length"), 0);
        assert_eq!(self.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.session).call();
    }
}
