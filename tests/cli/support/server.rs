//! An HTTP server on loopback that answers as a test tells it to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::fixture::Project;

pub struct Server {
    /// The server's address, such as `http://127.0.0.1:1234`.
    pub url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Starts a server. For each request, `answer` gets the number of earlier requests and the
    /// request line with its headers, and returns the bytes to send back.
    pub fn start(answer: impl Fn(usize, &str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let heads = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&heads);
        std::thread::spawn(move || {
            for (earlier, mut stream) in listener.incoming().flatten().enumerate() {
                let head = read_request(&mut BufReader::new(&stream));
                log.lock().unwrap().push(head.clone());
                let _ = stream.write_all(&answer(earlier, &head));
            }
        });
        Self { url, heads }
    }

    /// The request line and the headers of each request so far.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    pub fn requests(&self) -> usize {
        self.heads().len()
    }
}

/// Returns a request's line and headers. Its body is read and dropped, unless the client waits to
/// be asked for it.
fn read_request(reader: &mut impl BufRead) -> String {
    let lines = reader.lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    if let Some(length) = length.filter(|_| !head.contains("100-continue")) {
        let _ = io::copy(&mut reader.take(length), &mut io::sink());
    }
    head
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
