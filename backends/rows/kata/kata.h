/* What the files of the row kata share. */
#pragma once

#include "backends/rows/vm/engine_jail.h"

/* In the jail, whose /run is its own. */
#define KATA_DIR "/run/bellglass-kata"
#define KATA_CONFIG KATA_DIR "/configuration.toml"
#define KATA_FILTERED KATA_DIR "/virtiofsd"

/* Kata has two shims of one name, in Go and in Rust. This is where they differ. */
struct kata_runtime {
	const char *name;
	const char *mark;   /* In what `--version` prints. */
	const char *folder; /* Of its configuration, below /etc and its kin. */
	const char *shared; /* Where virtiofsd has the containers' roots. */
	const char *cgroup; /* What comes before the container's id in its group's name. */
	/* Writes the keys that make it wait so long for its guest, from within [runtime]. */
	void (*write_patience)(struct buf *config, int seconds);
};

/* Asks the shim which it is. `version` gets Kata's, to be freed. */
const struct kata_runtime *kata_runtime_of(const char *shim, char **version, struct err *e);

struct kata_config {
	char *path;
	char *hypervisor; /* As its table is named: qemu, clh... */
	char *program;    /* The hypervisor's. */
	char *virtiofsd;
};

/* Finds and reads the configuration, with its drop-in files. plan may be NULL. */
int kata_config_read(const struct launch *plan, const struct kata_runtime *runtime,
		     struct kata_config *out, struct err *e);
void kata_config_free(struct kata_config *config);

/* Kata 4 takes a configuration only from its usual places. Makes the one in `etc` lead to ours. */
int kata_config_link(const struct kata_runtime *runtime, const char *etc, struct err *e);

struct kata {
	struct sandbox *box;
	const struct kata_runtime *runtime;
	char *version;
	struct kata_config config;
	char *containerd, *ctr, *shim, *init;
	char *id; /* The container's. */
	struct identity who;
	struct engine_jail engine_jail;
	pid_t sweeper;
	int syslog;   /* Bound in the jail. */
	int lifeline; /* Its end sets the sweeper to work. */
	pid_t server; /* virtiofsd. */
	char *served; /* The container's root, in its namespace. */
};

/* Copies the configuration to KATA_CONFIG, with one more drop-in for what the session decides. */
int kata_config_write(const struct kata *k, struct err *e);

/* For the engine jail: all that containerd and Kata need, and that ends with the jail. */
int kata_set_up(void *kata, struct err *e);

/* Mounts the plan's tree on the running container's root. Sets `server` and `served`. */
int kata_show_files(struct kata *k, struct err *e);
