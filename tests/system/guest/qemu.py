"""The emulated machine. File names are relative to the run's directory."""

MEMORY = "2G"
# On a busy host the emulated timer comes too late for the kernel's test of it, which then panics.
KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off tsc=reliable no_timer_check"
)


def qemu_command(kernel, requests):
    options = [
        ("-machine", "q35,memory-backend=memory,sata=off,smbus=off"),
        ("-accel", "tcg,thread=multi"),
        # Emulated AVX is slower than none. RDRAND spares the guest a wait for entropy.
        # The rest gives it protection keys, which the host may lack.
        ("-cpu", "Westmere,+rdrand,level=13,+xsave,+xsaveopt,+pku,+fsgsbase"),
        ("-smp", "2"),
        ("-m", MEMORY),
        ("-object", f"memory-backend-memfd,id=memory,size={MEMORY},share=on"),
        ("-nic", "none"),
        ("-display", "none"),
        ("-serial", "file:console"),
        ("-kernel", kernel.image),
        ("-initrd", "initramfs"),
        ("-append", f"{KERNEL_OPTIONS} {kernel.options}"),
        ("-drive", "id=scratch,file=scratch,format=raw,if=none,cache=unsafe"),
        ("-device", "nvme,drive=scratch,serial=scratch"),
        ("-chardev", "socket,id=files,path=files.sock"),
        ("-device", "vhost-user-fs-pci,chardev=files,tag=host"),
        ("-device", "virtio-serial-pci,max_ports=5"),
        ("-chardev", f"socket,id=requests,fd={requests.fileno()}"),
        ("-device", "virtserialport,chardev=requests,name=requests"),
    ]
    # A file never pushes back, so nothing is still on its way when the guest powers off.
    for name in ("stdout", "stderr", "status"):
        options.append(("-chardev", f"file,id={name},path={name}"))
        options.append(("-device", f"virtserialport,chardev={name},name={name}"))
    qemu = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"]
    # So that it ends even if the harness is killed.
    return ["setpriv", "--pdeathsig", "KILL", *qemu, *(word for pair in options for word in pair)]
