/* The TUI's settings. A session reads them only so that it accepts every key of a config file. */
#include "session/config/schema.h"

const struct setting_spec ui_keys[] = {
	{ .key = "ui.prefix",
	  .option = "prefix",
	  .value = "KEY",
	  .help = "The key that comes before bellglass's own (default: the keymap's, Ctrl-])" },
	{ .key = "ui.keymap",
	  .option = "keymap",
	  .value = "NAME",
	  .fallback = "default",
	  .help = "default, tmux, emacs, one of your own, or a file" },
	{ .key = "ui.theme",
	  .value = "auto|dark|light",
	  .fallback = "auto",
	  .help = "The terminal's background, if it does not say" },
	{ .key = "ui.mouse",
	  .type = SETTING_BOOL,
	  .fallback = "true",
	  .help = "Use the mouse; if false, the terminal does its own selecting" },
	{ .key = "ui.alert",
	  .type = SETTING_BOOL,
	  .fallback = "true",
	  .help = "Ring the bell or notify the desktop when a request arrives" },
	{ 0 },
};
