//! Someone else's admission webhook, for one namespace's ConfigMaps.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use testbed::eventually;

use super::https::{Certificate, Message};
use crate::objects::merged;
use crate::steps::settings;
use crate::world::Stage;

/// Gives the fields of the response for a request's object, beyond those that allow it.
type Decide = fn(&Value) -> Value;

const WARNING: &str = "a neighbour was here";

/// Registers a mutating webhook. The API server calls them in the order of their `name`s.
pub fn mutating(stage: &Stage, name: &str, decide: Decide) {
    register(stage, "mutating", name, &json!({"reinvocationPolicy": "IfNeeded"}), decide);
}

pub fn validating(stage: &Stage, decide: Decide) {
    register(stage, "validating", &stage.name, &json!({}), decide);
}

/// The fields of a response that applies one JSON patch operation.
pub fn patching(operation: &Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(json!([operation]).to_string())})
}

fn register(stage: &Stage, phase: &str, name: &str, extra: &Value, decide: Decide) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let certificate = Certificate::new();
    let webhook = json!({
        "name": "neighbour.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": format!("https://{}", listener.local_addr().unwrap()),
            "caBundle": certificate.bundle(),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stage.name}},
        "rules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
            "operations": ["CREATE", "UPDATE", "DELETE"],
        }],
    });
    let config = certificate.server_config();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let config = Arc::clone(&config);
            thread::spawn(move || serve(socket, config, decide));
        }
    });

    let admin = stage.world.cluster.admin().api();
    let configuration = json!({"metadata": {"name": name}, "webhooks": [merged(&webhook, extra)]});
    let path = format!("/apis/admissionregistration.k8s.io/v1/{phase}webhookconfigurations");
    admin.post(&path, &configuration).ok();
    let probe = merged(&settings("probe"), &json!({"metadata": {"name": "probe"}}));
    eventually("the API server to call the other webhook", || {
        let answer = admin.apply(&format!("{}?dryRun=All", stage.path(&probe)), "probe", &probe);
        answer.warnings.iter().any(|warning| warning.contains(WARNING)).then_some(())
    });
}

/// Answers until the API server hangs up.
fn serve(socket: TcpStream, config: Arc<ServerConfig>, decide: Decide) -> io::Result<()> {
    let mut stream =
        BufReader::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket));
    loop {
        let review: Value = Message::read(&mut stream)?.body.parse()?;
        let request = &review["request"];
        let object =
            if request["object"].is_null() { &request["oldObject"] } else { &request["object"] };
        let allowed = json!({"uid": request["uid"], "allowed": true, "warnings": [WARNING]});
        let response = merged(&allowed, &decide(object));
        let body = merged(&review, &json!({"request": null, "response": response})).to_string();
        let head = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    }
}
