//! Headless Chromium, driven through `chromedriver` by the WebDriver protocol.

use crate::served::create_client;
use crate::support::wait_until;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

pub const ESCAPE: &str = "\u{e00c}";
pub const ENTER: &str = "\u{e007}";
pub const ARROW_LEFT: &str = "\u{e012}";
pub const ARROW_UP: &str = "\u{e013}";
pub const ARROW_RIGHT: &str = "\u{e014}";
pub const ARROW_DOWN: &str = "\u{e015}";

/// A browser session, closed on drop.
pub struct Browser {
    driver: Child,
    session: String,
}

/// Returns the process and its port, or `None` if it exited.
fn start_driver() -> Option<(Child, String)> {
    let mut driver = Command::new(std::env::var("CHROMEDRIVER").unwrap_or("chromedriver".into()))
        .arg("--port=0")
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need chromium and chromedriver");
    let mut lines = BufReader::new(driver.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let Some(port) =
        lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")))
    else {
        driver.wait().unwrap();
        return None;
    };
    std::thread::spawn(move || lines.count());
    Some((driver, port))
}

impl Browser {
    /// `CHROMEDRIVER` and `CHROMIUM` override the executables' paths.
    pub fn open(url: &str) -> Self {
        // chromedriver selects a free IPv6 port, and exits if the same IPv4 port is in use.
        let (driver, port) = (0..5)
            .find_map(|_| start_driver())
            .expect("chromedriver did not start");
        let mut browser = Self {
            driver,
            session: format!("http://127.0.0.1:{port}/session"),
        };

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-component-update",
            "--window-size=1600,1100",
            // DNS is disabled, which verifies that the page works offline.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        if rustix::process::geteuid().is_root() {
            args.push("--no-sandbox");
        }
        let mut options = json!({"args": args});
        if let Ok(binary) = std::env::var("CHROMIUM") {
            options["binary"] = binary.into();
        }
        let capabilities =
            json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": capabilities}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": url}));
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = create_client()
            .post(format!("{}{path}", self.session))
            .send(body.to_string())
            .unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert_eq!(response.status(), 200, "{path} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    /// Evaluates a JavaScript expression, in which `$` and `$$` select one element and all elements.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let helpers = "const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];";
        self.post(
            "/execute/sync",
            json!({"script": format!("{helpers} return {expression}"), "args": []}),
        )
    }

    /// Waits until an expression is true.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        wait_until(condition, || {
            (self.evaluate(condition) == true).then_some(())
        });
    }

    /// Waits until a visible element that matches `selector` contains `text`.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        self.wait_until(&format!(
            "$$({}).some((e) => e.checkVisibility() && e.textContent.includes({}))",
            json!(selector),
            json!(text)
        ));
    }

    pub fn click(&self, selector: &str) {
        self.move_mouse(selector, &[0], true);
    }

    /// Moves the mouse through the x offsets in `path`, relative to the element's centre.
    pub fn move_mouse(&self, selector: &str, path: &[i32], is_pressed: bool) {
        let origin = self.evaluate(&format!(
            "($({0}).scrollIntoView({{block: 'nearest'}}), $({0}))",
            json!(selector)
        ));
        let mut actions: Vec<_> = path
            .iter()
            .map(|x| json!({"type": "pointerMove", "origin": origin, "x": x, "y": 0}))
            .collect();
        if is_pressed {
            actions.insert(1, json!({"type": "pointerDown", "button": 0}));
            actions.push(json!({"type": "pointerUp", "button": 0}));
        }
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    pub fn press_keys(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()}]}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    pub fn set_viewport_width(&self, width: u32) {
        self.emulate(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": 700, "deviceScaleFactor": 2, "mobile": false}),
        );
    }

    /// Sends a command of the DevTools protocol's `Emulation` domain.
    pub fn emulate(&self, command: &str, params: Value) {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": format!("Emulation.{command}"), "params": params}),
        );
    }

    /// Asserts that no script has thrown, no request failed and nothing was blocked.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = create_client().delete(&self.session).call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
