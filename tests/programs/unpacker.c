/* A packer's stub. It decrypts its payload into new memory and runs it, unless NEVER_RUNS. */
static const unsigned char payload[] = {PAYLOAD};

int main(void) {
#ifdef NEVER_RUNS
    const int protection = PROT_READ | PROT_WRITE;
#else
    const int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
#endif
    unsigned char *plain =
        mmap(NULL, sizeof payload, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned key = 1;
    for (size_t i = 0; i < sizeof payload; i++)
        plain[i] = payload[i] ^ (key = key * 69069 + 1) >> 24;
    printf("%d", protection & PROT_EXEC ? ((long (*)(void))plain)() > 0 : plain[0]);
}
