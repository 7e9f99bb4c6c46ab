//! The socket that every client listens to, built so that one which stops reading holds up no other.
//!
//! The library's publisher writes to its subscribers in turn, and waits for each. So every connection is passed
//! on to a publisher of its own, with a queue of its own.

use crate::connection::Connection;
use crate::content::Broadcast;
use crate::message::{Key, Message};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use zeromq::{Socket, SocketRecv, SocketSend, XPubSocket, ZmqMessage};

/// How long broadcasts are held for a first subscriber. Holding them for ever would fill memory.
const HOLD: Duration = Duration::from_secs(60);
/// The bytes that may wait for one subscriber. It misses the messages that come while this much is unread.
const MOST_UNREAD: usize = 128 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub enum Listener {
    Tcp(TcpListener),
    Ipc(UnixListener),
}

impl Listener {
    pub async fn bind(connection: &Connection) -> io::Result<Self> {
        let address = connection.address(connection.iopub_port);
        match connection.is_ipc() {
            true => UnixListener::bind(address).map(Self::Ipc),
            false => TcpListener::bind(address).await.map(Self::Tcp),
        }
    }

    async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Ipc(listener) => Ok(Box::new(listener.accept().await?.0)),
        }
    }
}

/// A message that takes up room in a subscriber's queue until it is dropped.
type Queued = (ZmqMessage, OwnedSemaphorePermit);

struct Subscriber {
    queue: UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

impl Subscriber {
    fn start(stream: Box<dyn Stream>, key: Key, subscribed: Arc<Notify>) -> Self {
        let (queue, queued) = unbounded_channel();
        tokio::spawn(async move {
            if let Err(error) = serve(stream, key, queued, subscribed).await {
                eprintln!("the kernel cannot send its output to a client: {error}");
            }
        });
        Self { queue, room: Arc::new(Semaphore::new(MOST_UNREAD)) }
    }

    fn offer(&self, message: &ZmqMessage) {
        let bytes = message.iter().map(|frame| frame.len()).sum::<usize>().min(MOST_UNREAD);
        if let Ok(room) = self.room.clone().try_acquire_many_owned(bytes as u32) {
            let _ = self.queue.send((message.clone(), room));
        }
    }
}

/// Serves one connection until it is closed.
async fn serve(
    mut client: Box<dyn Stream>,
    key: Key,
    mut queued: UnboundedReceiver<Queued>,
    subscribed: Arc<Notify>,
) -> anyhow::Result<()> {
    // The library takes a connection only from a listener. This one is closed once the client has subscribed.
    let address = SocketAddr::from_abstract_name(uuid::Uuid::new_v4().to_string())?;
    let (listener, inner) =
        (net::UnixListener::bind_addr(&address)?, net::UnixStream::connect_addr(&address)?);
    inner.set_nonblocking(true)?;
    let (mut inner, mut socket) = (UnixStream::from_std(inner)?, XPubSocket::new());
    socket.bind_listener(listener).await?;
    let send = async {
        loop {
            tokio::select! {
                event = socket.recv() => {
                    let Ok(event) = event else { break };
                    socket.unbind_all().await;
                    if let Some((1, topic)) = event.get(0).and_then(|frame| frame.split_first()) {
                        let welcome = Broadcast::IopubWelcome { subscription: String::from_utf8_lossy(topic).into() };
                        let topics = if topic.is_empty() { Vec::new() } else { vec![topic.to_vec().into()] };
                        let _ = socket.send(Message::unprompted(topics, welcome).encode(&key)).await;
                        subscribed.notify_one();
                    }
                }
                Some((message, _room)) = queued.recv() => drop(socket.send(message).await),
            }
        }
    };
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut inner) => {}
        () = send => {}
    }
    Ok(())
}

/// A publisher drops what nobody has subscribed to yet, so nothing is sent until somebody has.
pub async fn publish(listener: Listener, key: Key, mut queue: UnboundedReceiver<Message>) {
    let (subscribed, mut subscribers) = (Arc::new(Notify::new()), Vec::new());
    let (mut holding, hold_ends) = (true, tokio::time::Instant::now() + HOLD);
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok(stream) => subscribers.push(Subscriber::start(stream, key.clone(), subscribed.clone())),
                Err(_) => crate::sockets::pause().await,
            },
            _ = tokio::time::timeout_at(hold_ends, subscribed.notified()), if holding => holding = false,
            Some(message) = queue.recv(), if !holding => {
                let message = message.encode(&key);
                subscribers.retain(|subscriber| !subscriber.queue.is_closed());
                subscribers.iter().for_each(|subscriber| subscriber.offer(&message));
            }
        }
    }
}
