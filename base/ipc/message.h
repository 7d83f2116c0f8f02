/*
 * Messages between bellglass's processes are C structs. A LAYOUT lists a struct's members, and one
 * encoder and one decoder serve them all:
 *
 *	struct lookup {
 *		const char *name;
 *		uint16_t port;
 *	};
 *	LAYOUT(lookup, FIELD_MAX(name, 255), FIELD(port))
 *
 *	channel_send(c, MESSAGE(lookup, .name = "example.org"));
 *
 * The decoder trusts nothing. It checks lengths and types, and the receiver checks the meaning: an
 * enum may have any value. No text or bytes that it gives are NULL, and a NUL follows both.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/reader.h"
#include "base/strv.h"

enum { MESSAGE_FDS = 8 };

struct bytes {
	const void *data;
	size_t size;
};

/* The sender keeps its own. The receiver may fd_take it. -1 is none, so always set it. */
struct descriptor {
	int fd;
};

enum field_kind {
	FIELD_IS_BOOL,
	FIELD_IS_NUMBER, /* Any integer or enum. */
	FIELD_IS_TEXT,   /* NULL is sent as "". */
	FIELD_IS_BYTES,
	FIELD_IS_STRV, /* Received, it is a part of the message: do not change or free it. */
	FIELD_IS_DESCRIPTOR,
	FIELD_IS_ARRAY, /* Of a fixed number of bytes. One of char is text. */
	FIELD_IS_CHARS,
	FIELD_IS_STRUCT,
	FIELD_IS_LIST,
};

typedef const struct layout *layout_fn(void);

struct field {
	enum field_kind kind;
	size_t offset, size;
	size_t max; /* Of a text's bytes, or a list's items. 0 leaves it to the frame's limit. */
	layout_fn *inner;
};

struct layout {
	const char *name; /* Which is also the message's type on the wire. */
	size_t size;
	const struct field *fields;
	size_t count;
};

/* Lists every member of `struct name`, in order. */
#define LAYOUT(name, ...)                                                                          \
	static inline const struct layout *name##_layout(void)                                     \
	{                                                                                          \
		typedef struct name self;                                                          \
		static const struct field fields[] = { __VA_ARGS__ };                              \
		static const struct layout layout = { #name, sizeof(self), fields,                 \
						      sizeof fields / sizeof *fields };            \
		return &layout;                                                                    \
	}

/* Declares a message that has nothing to say but its name. */
#define LAYOUT_EMPTY(name)                                                                         \
	struct name {                                                                              \
		bool unused;                                                                       \
	};                                                                                         \
	LAYOUT(name, FIELD(unused))

/* clang-format off */
#define FIELD_OF(kind, member, max, inner) \
	{ kind, offsetof(self, member), sizeof((self *)0)->member, max, inner }
#define FIELD_KIND(member) _Generic(&((self *)0)->member, \
	bool *: FIELD_IS_BOOL, \
	uint8_t *: FIELD_IS_NUMBER, uint16_t *: FIELD_IS_NUMBER, int *: FIELD_IS_NUMBER, \
	unsigned *: FIELD_IS_NUMBER, int64_t *: FIELD_IS_NUMBER, uint64_t *: FIELD_IS_NUMBER, \
	char **: FIELD_IS_TEXT, const char **: FIELD_IS_TEXT, \
	struct bytes *: FIELD_IS_BYTES, struct strv *: FIELD_IS_STRV, \
	struct descriptor *: FIELD_IS_DESCRIPTOR, \
	uint8_t (*)[]: FIELD_IS_ARRAY, char (*)[]: FIELD_IS_CHARS)
/* clang-format on */

#define FIELD(member) FIELD_MAX(member, 0)
#define FIELD_MAX(member, max) FIELD_OF(FIELD_KIND(member), member, max, NULL)
#define FIELD_STRUCT(member, name) FIELD_OF(FIELD_IS_STRUCT, member, 0, name##_layout)
/* For two members: a pointer to the items, and then their count as a size_t. */
#define FIELD_LIST(member, name, max) FIELD_OF(FIELD_IS_LIST, member, max, name##_layout)

struct message {
	const struct layout *layout;
	void *body;
	uint32_t call; /* If it was received and is not 0, the sender waits for a reply to this. */
};

/* A message to send, from initializers (0 for none) or from a pointer to its struct. */
#define MESSAGE(name, ...) ((struct message){ name##_layout(), &(struct name){ __VA_ARGS__ }, 0 })
#define MESSAGE_AT(name, pointer)                                                                  \
	((struct message){ name##_layout(), (void *)(1 ? (pointer) : (const struct name *)0), 0 })

struct message_fds {
	int fds[MESSAGE_FDS];
	size_t count;
};

/* Appends the name and the body. The descriptors are only listed. */
void message_encode(struct buf *out, struct message_fds *fds, struct message m);

/* Takes the name from the start of r, and gives "" for nonsense. */
const char *message_name(struct reader *r);

/* Decodes the rest, and takes the descriptors that it uses. NULL for nonsense. */
void *message_decode(const struct layout *layout, struct reader r, struct message_fds *fds);

/* Frees a decoded body, and closes the descriptors that are left in it. Accepts NULL. */
void message_free(void *body);

static inline void message_drop(void *pointer)
{
	message_free(*(void **)pointer);
}
#define AUTO_MESSAGE __attribute__((cleanup(message_drop)))
