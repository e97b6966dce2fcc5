//! Asks the Python package a question. Each question and each answer is one line of JSON.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn ask<T: DeserializeOwned>(socket: &Path, question: &Value) -> Result<T> {
    let exchange = || -> Result<T> {
        let (mut stream, mut answer) = (UnixStream::connect(socket)?, String::new());
        stream.write_all(format!("{question}\n").as_bytes())?;
        BufReader::new(stream).read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)?)
    };
    exchange().context("the Python program that started graphrun does not answer")
}
