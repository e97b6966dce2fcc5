//! Headless Chromium, driven over WebDriver on loopback.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::fixture::missing;

pub struct Browser {
    driver: Child,
    agent: ureq::Agent,
    /// The URL of the WebDriver session.
    url: String,
    profile: TempDir,
}

impl Browser {
    /// Starts a browser. If `chromedriver` is not on the PATH, reports that and returns `None`.
    pub fn start() -> Option<Self> {
        let started = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = started.ok().or_else(|| missing("chromedriver is not installed"))?;
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        std::thread::spawn(move || lines.for_each(drop));
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
        let url = format!("http://127.0.0.1:{}/session", port.expect("chromedriver did not start"));
        let mut browser =
            Self { driver, agent: agent.into(), url, profile: tempfile::tempdir().unwrap() };

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --window-size=1280,900";
        let mut flags = Vec::from_iter(flags.split_whitespace().map(String::from));
        flags.push(format!("--user-data-dir={}", browser.profile.path().display()));
        // Chromium will not start as root with its sandbox.
        let is_root = browser.profile.path().metadata().unwrap().uid() == 0;
        flags.extend(is_root.then(|| "--no-sandbox".into()));
        let wishes = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wishes } }));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        Some(browser)
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut response =
            self.agent.post(format!("{}{path}", self.url)).send(body.to_string()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert!(response.status().is_success(), "{body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    pub fn open(&self, file: &Path) {
        self.post("/url", json!({ "url": format!("file://{}", file.display()) }));
    }

    /// The value of a JavaScript expression, once the page has had time to draw.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script =
            format!("requestAnimationFrame(() => setTimeout(() => arguments[0]({expression})))");
        self.post("/execute/async", json!({ "script": script, "args": [] }))
    }

    /// The text of each element that a CSS selector finds.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let found = format!(
            "[...document.querySelectorAll({})].map((one) => one.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.eval(&found)).unwrap()
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
        self.eval("0");
    }

    /// Clears an input field, and types the text into it.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({}));
        self.act(selector, "value", json!({ "text": text }));
    }

    /// Goes `back`, or does a `refresh`.
    pub fn go(&self, step: &str) {
        self.post(&format!("/{step}"), json!({}));
    }

    pub fn resize(&self, width: u32) {
        self.post("/window/rect", json!({ "width": width, "height": 900 }));
    }

    pub fn prefer(&self, scheme: &str) {
        let params = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setEmulatedMedia", "params": params }),
        );
    }

    /// The messages in the browser's console since the last call.
    pub fn console(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.url).call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
