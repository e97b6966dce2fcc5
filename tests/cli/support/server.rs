//! An HTTP server on loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::fixture::Project;

pub struct Server {
    /// The server's address, such as `http://127.0.0.1:1234`.
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl Server {
    /// Starts a server. For each request, `answer` gets the number of earlier requests and the
    /// request line with its headers, and returns the bytes to send back.
    pub fn start(answer: impl Fn(usize, &str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let _ = stream.write_all(&answer(count.fetch_add(1, Ordering::SeqCst), &head));
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

/// The bytes of an HTTP response. `status`, such as "200 OK", may be followed by header lines.
pub fn response(status: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    [head.as_bytes(), body].concat()
}

/// Keeps a project's requests from going to a proxy.
pub fn direct(mut project: Project) -> Project {
    project.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "127.0.0.1".into())));
    project
}
