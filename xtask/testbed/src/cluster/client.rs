//! Raw requests, for exact request shapes and for load.

use std::io::{BufRead, BufReader};

use anyhow::{Result, bail};
use serde_json::Value;
use ureq::config::Config;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, Body, http};

use super::Response;
use super::identity::Credential;
use crate::wait::TIMEOUT;

const JSON: &str = "application/json";

/// Enough that no writer in a load test pays for a second handshake.
const IDLE_CONNECTIONS: usize = 512;

#[derive(Clone, Copy, Debug)]
pub enum Patch {
    Json,
    Merge,
    Strategic,
}

/// A keep-alive client that never retries. Clones share their connections.
///
/// A path includes its query, as in `/api/v1/namespaces/shop/configmaps?dryRun=All`.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub(super) fn new(url: &str, authority: &str, credential: &Credential) -> Result<Self> {
        let mut tls = crate::tls::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(authority.as_bytes())?]));
        let mut headers = Vec::new();
        match credential {
            Credential::Token(token) => {
                headers.push(("authorization".to_owned(), format!("Bearer {token}")));
            }
            Credential::Certificate(pem) => {
                let chain = [Certificate::from_pem(pem.certificate.as_bytes())?];
                let key = PrivateKey::from_pem(pem.key.as_bytes())?;
                tls = tls.client_cert(Some(ClientCert::new_with_certs(&chain, key)));
            }
        }
        Ok(Self { agent: config(tls.build()).new_agent(), url: url.to_owned(), headers })
    }

    /// A client for a plain HTTP server.
    pub(crate) fn plain(url: String) -> Self {
        Self { agent: config(TlsConfig::default()).new_agent(), url, headers: Vec::new() }
    }

    /// A client that adds a header. With no `fieldManager`, `user-agent` names the manager.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn impersonating(&self, user: &str, groups: &[&str]) -> Self {
        let client = self.with_header("impersonate-user", user);
        groups.iter().fold(client, |client, group| client.with_header("impersonate-group", group))
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, JSON, "")
    }

    pub fn post(&self, path: &str, object: &Value) -> Response {
        self.send("POST", path, JSON, &object.to_string())
    }

    pub fn put(&self, path: &str, object: &Value) -> Response {
        self.send("PUT", path, JSON, &object.to_string())
    }

    pub fn patch(&self, path: &str, kind: Patch, body: &Value) -> Response {
        let content_type = match kind {
            Patch::Json => "application/json-patch+json",
            Patch::Merge => "application/merge-patch+json",
            Patch::Strategic => "application/strategic-merge-patch+json",
        };
        self.send("PATCH", path, content_type, &body.to_string())
    }

    /// A server-side apply. To force it, put `?force=true` in the path.
    pub fn apply(&self, path: &str, manager: &str, object: &Value) -> Response {
        let path = with_query(path, &format!("fieldManager={manager}"));
        self.send("PATCH", &path, "application/apply-patch+yaml", &object.to_string())
    }

    pub fn delete(&self, path: &str) -> Response {
        self.send("DELETE", path, JSON, "")
    }

    /// Any request at all.
    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &str) -> Response {
        let request = format!("{method} {path}");
        let answer = self.open(method, path, content_type, body);
        answer.and_then(|answer| read(request.clone(), answer)).unwrap_or_else(|error| Response {
            request,
            status: 0,
            body: format!("{error:#}").into(),
            warnings: Vec::new(),
        })
    }

    /// The events of a collection as they come. A minute's silence is an error, not a hang.
    pub fn watch(&self, path: &str) -> Result<impl Iterator<Item = Result<Value>> + Send + use<>> {
        let answer = self.open("GET", &with_query(path, "watch=true"), JSON, "")?;
        if !answer.status().is_success() {
            bail!("failed to watch with {}", read(format!("GET {path}"), answer)?);
        }
        let lines = BufReader::new(answer.into_body().into_reader()).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &str,
    ) -> Result<http::Response<Body>> {
        let mut request =
            http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        Ok(if body.is_empty() {
            self.agent.run(request.body(())?)?
        } else {
            self.agent.run(request.header("content-type", content_type).body(body)?)?
        })
    }
}

fn config(tls: TlsConfig) -> Config {
    Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .user_agent("testbed")
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        .max_idle_connections(IDLE_CONNECTIONS)
        .max_idle_connections_per_host(IDLE_CONNECTIONS)
        .timeout_per_read(Some(TIMEOUT))
        .build()
}

fn read(request: String, answer: http::Response<Body>) -> Result<Response> {
    let (head, body) = answer.into_parts();
    let bytes = body.into_with_config().limit(u64::MAX).read_to_vec()?;
    let warnings = head.headers.get_all("warning").iter();
    Ok(Response {
        request,
        status: head.status.as_u16(),
        body: serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
        warnings: warnings.map(|text| String::from_utf8_lossy(text.as_bytes()).into()).collect(),
    })
}

fn with_query(path: &str, parameter: &str) -> String {
    let separator = if path.contains('?') { '&' } else { '?' };
    format!("{path}{separator}{parameter}")
}
