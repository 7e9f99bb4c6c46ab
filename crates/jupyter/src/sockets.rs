//! The five sockets, each a task on one thread, with channels to the rest of the program.

use crate::connection::Connection;
use crate::message::{Key, Message};
use crate::publisher::{Listener, publish};
use anyhow::{Context, Result};
use std::sync::mpsc;
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use zeromq::{RepSocket, RouterSocket, Socket, SocketRecv, SocketSend};

/// Sends on one socket.
#[derive(Clone)]
pub struct Sender(UnboundedSender<Message>);

impl Sender {
    pub fn send(&self, message: Message) {
        // The socket's task ends only with the program.
        let _ = self.0.send(message);
    }
}

pub struct Duplex {
    pub incoming: mpsc::Receiver<Message>,
    pub outgoing: Sender,
}

pub struct Sockets {
    pub shell: Duplex,
    pub control: Duplex,
    pub stdin: Duplex,
    pub iopub: Sender,
}

fn cannot_listen(connection: &Connection, port: u16) -> String {
    format!("cannot listen on {}", connection.endpoint(port))
}

async fn bind<S: Socket>(connection: &Connection, port: u16) -> Result<S> {
    let mut socket = S::new();
    socket.bind(&connection.endpoint(port)).await.with_context(|| cannot_listen(connection, port))?;
    Ok(socket)
}

/// A socket fails to receive when one peer misbehaves or leaves, and then serves the others.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}

async fn heartbeat(mut socket: RepSocket) {
    loop {
        match socket.recv().await {
            Ok(ping) => _ = socket.send(ping).await,
            Err(_) => pause().await,
        }
    }
}

fn route(socket: RouterSocket, key: &Key) -> Duplex {
    let (mut sending, mut receiving) = socket.split();
    let ((arrived, incoming), (outgoing, mut queue)) = (mpsc::channel(), unbounded_channel::<Message>());
    let (signing, checking) = (key.clone(), key.clone());
    tokio::spawn(async move {
        loop {
            match receiving.recv().await.map(|frames| Message::decode(frames, &checking)) {
                Ok(Some(message)) => _ = arrived.send(message),
                Ok(None) => eprintln!("the kernel ignored a message that was malformed or wrongly signed"),
                Err(_) => pause().await,
            }
        }
    });
    tokio::spawn(async move {
        while let Some(message) = queue.recv().await {
            // A client that has left needs no reply.
            let _ = sending.send(message.encode(&signing)).await;
        }
    });
    Duplex { incoming, outgoing: Sender(outgoing) }
}

impl Sockets {
    pub fn open(connection: &Connection) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let key = Key::new(&connection.key);
        let sockets = runtime.block_on(async {
            let (iopub, queue) = unbounded_channel();
            tokio::spawn(heartbeat(bind(connection, connection.hb_port).await?));
            let listener = Listener::bind(connection).await;
            let listener = listener.with_context(|| cannot_listen(connection, connection.iopub_port))?;
            tokio::spawn(publish(listener, key.clone(), queue));
            anyhow::Ok(Self {
                stdin: route(bind(connection, connection.stdin_port).await?, &key),
                control: route(bind(connection, connection.control_port).await?, &key),
                shell: route(bind(connection, connection.shell_port).await?, &key),
                iopub: Sender(iopub),
            })
        })?;
        std::thread::Builder::new()
            .name("sockets".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(sockets)
    }
}
