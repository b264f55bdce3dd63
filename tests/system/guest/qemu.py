"""The emulated machine. File names are relative to the run's directory."""

MEMORY = "2G"
# On a busy host the emulated timer comes too late for the kernel's test of it, which then panics.
KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off tsc=reliable no_timer_check"
)


def machine_command(kernel, kernel_options, devices):
    """Every guest has this kind of processor, writes its console to a file, and has no network."""
    options = [
        ("-machine", "q35,memory-backend=memory,sata=off,smbus=off"),
        ("-accel", "tcg,thread=multi"),
        # Emulated AVX is slower than none. RDRAND spares the guest a wait for entropy.
        # The rest gives it protection keys, which the host may lack.
        ("-cpu", "Westmere,+rdrand,level=13,+xsave,+xsaveopt,+pku,+fsgsbase"),
        ("-m", MEMORY),
        ("-object", f"memory-backend-memfd,id=memory,size={MEMORY},share=on"),
        ("-nic", "none"),
        ("-display", "none"),
        ("-serial", "file:console"),
        ("-kernel", kernel.image),
        ("-append", f"{KERNEL_OPTIONS} {kernel.options} {kernel_options}"),
        *devices,
    ]
    qemu = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"]
    # So that it ends even if the harness is killed.
    return ["setpriv", "--pdeathsig", "KILL", *qemu, *(word for pair in options for word in pair)]


def disk(name):
    """Debian's cloud kernels need no module for NVMe."""
    return [
        ("-drive", f"id={name},file={name},format=raw,if=none,cache=unsafe"),
        ("-device", f"nvme,drive={name},serial={name}"),
    ]


def qemu_command(kernel, requests):
    """This guest runs one command on the host's files."""
    devices = [
        ("-smp", "2"),
        ("-initrd", "initramfs"),
        *disk("scratch"),
        ("-chardev", "socket,id=files,path=files.sock"),
        ("-device", "vhost-user-fs-pci,chardev=files,tag=host"),
        ("-device", "virtio-serial-pci,max_ports=5"),
        ("-chardev", f"socket,id=requests,fd={requests.fileno()}"),
        ("-device", "virtserialport,chardev=requests,name=requests"),
    ]
    # A file never pushes back, so nothing is still on its way when the guest powers off.
    for name in ("stdout", "stderr", "status"):
        devices.append(("-chardev", f"file,id={name},path={name}"))
        devices.append(("-device", f"virtserialport,chardev={name},name={name}"))
    return machine_command(kernel, "", devices)
