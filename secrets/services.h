/* Where well-known credentials are sent, by the names that their variables usually have. */
#pragma once

struct service {
	const char *variable; /* A glob. */
	const char *hosts;    /* Separated by spaces. */
	const char *header;   /* NULL for Authorization. */
};

const struct service *services_find(const char *variable); /* NULL if it is not known. */
