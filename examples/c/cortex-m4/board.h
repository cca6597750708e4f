#ifndef BOARD_H
#define BOARD_H

void print(const char *text);

#endif
