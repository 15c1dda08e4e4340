"""How much and when: the survival model of nodes and links, and the growth of relations."""
