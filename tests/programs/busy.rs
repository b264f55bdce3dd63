//! Files, threads, locks, random keys, a panic and a socket.
use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{mpsc, Arc, Mutex};
use std::{fs, panic, thread};

fn main() -> std::io::Result<()> {
    fs::write("file", "written")?;
    println!("{} {}", fs::read_to_string("file")?, fs::metadata("file")?.len());
    fs::remove_file("file")?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let seen = Arc::new(Mutex::new(HashMap::new()));
    let (sender, receiver) = mpsc::channel();
    let shared = Arc::clone(&seen);
    thread::spawn(move || {
        shared.lock().unwrap().insert("clients", 1);
        sender.send(listener.accept().unwrap().0.write_all(b"served").is_ok())
    });
    let mut answer = String::new();
    client.read_to_string(&mut answer)?;
    println!("{answer} {:?} {:?}", receiver.recv(), seen.lock().unwrap());

    panic::set_hook(Box::new(|_| ()));
    println!("{}", panic::catch_unwind(|| panic!()).is_err());
    Ok(())
}
