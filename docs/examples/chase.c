// Goes five times round a linked list of 512 KiB, whose nodes are scattered.
#include <stdio.h>

enum { NODES = 8192 };
struct node { struct node *next; char payload[56]; } nodes[NODES];

__attribute__((noinline)) struct node *chase(struct node *at, long steps) {
    while (steps--)
        at = at->next;
    return at;
}

int main(void) {
    for (long n = 0; n < NODES; n++)
        nodes[n].next = &nodes[(n * 1661 + 1) % NODES];
    printf("ended at node %ld\n", chase(nodes, 5 * NODES) - nodes);
}
