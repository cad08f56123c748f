"""Makes a batch of single environments or other objects, in this process or in workers."""
