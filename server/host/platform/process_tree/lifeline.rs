//! The connection between the server and a warden. It closes when either of them dies, however that happens.
//!
//! Here it is a socket, whose warden's end is the warden's stdin. The agent's stdin is sent over it as a descriptor.

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    pin::Pin,
    process::Stdio,
    task::{Context, Poll},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::{UnixStream, unix::pipe},
    process::{Child, Command},
};

/// What the program under a warden will have as its stdin.
pub struct ChildInput(OwnedFd);

/// Writes to a [`ChildInput`]. Dropping it ends the program's input.
pub type InputWriter = Box<dyn AsyncWrite + Send + Sync + Unpin>;

impl ChildInput {
    pub fn piped() -> io::Result<(Self, InputWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(reader.into()), Box::new(pipe::Sender::from_owned_fd(writer.into())?)))
    }

    /// Shares this process's own stdin, for a program that a person types into.
    pub fn inherited() -> io::Result<Self> {
        io::stdin().as_fd().try_clone_to_owned().map(Self)
    }
}

impl From<File> for ChildInput {
    fn from(file: File) -> Self {
        Self(file.into())
    }
}

/// Runs this binary with `mode` as its one argument, and with no environment.
pub fn spawn_warden(mode: &str, input: ChildInput, stdout: Stdio, stderr: Stdio) -> io::Result<(Child, Lifeline)> {
    let (servers_end, wardens_end) = std::os::unix::net::UnixStream::pair()?;
    send_descriptor(&servers_end, input.0)?;
    servers_end.set_nonblocking(true)?;
    let mut warden = Command::from(crate::host::platform::own_binary()?);
    warden.arg(mode).env_clear().stdin(OwnedFd::from(wardens_end)).stdout(stdout).stderr(stderr);
    Ok((warden.spawn()?, Lifeline(UnixStream::from_std(servers_end)?)))
}

fn send_descriptor(socket: impl AsFd, descriptor: OwnedFd) -> io::Result<()> {
    let descriptors = [descriptor.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The server's end of the connection. Shutting it down tells the warden to end its tree, and leaves it readable.
pub struct Lifeline(UnixStream);

impl Lifeline {
    /// Waits until the warden has written something or has gone, and consumes nothing.
    pub async fn readable(&self) -> io::Result<()> {
        let peek = || {
            rustix::net::recv(&self.0, &mut [0_u8; 1][..], RecvFlags::PEEK)?;
            Ok(())
        };
        self.0.async_io(Interest::READABLE, peek).await
    }

    /// Writes what fits without waiting.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }
}

impl AsyncRead for Lifeline {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Lifeline {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

/// The warden's end of the connection. Reading and writing it block.
pub struct ServerLink(pub(super) File);

impl ServerLink {
    /// Opens the connection that [`spawn_warden`] gave this process.
    pub fn open() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    /// Takes the [`ChildInput`] that the server sent. This must come before anything is read.
    pub fn receive_child_input(&self) -> io::Result<Stdio> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
        let received = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let descriptor = received.ok_or(io::ErrorKind::UnexpectedEof)?;
        rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
        Ok(descriptor.into())
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }
}

impl Read for ServerLink {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}
