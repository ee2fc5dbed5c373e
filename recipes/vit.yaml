# A picture classifier. It needs --data, a folder of a few hundred pictures: there are no built-in ones.
# Pass labelled ones with --eval-data, in a subfolder for each class.
schema: 1
model: google/vit-base-patch16-224
method: best
batch: [1, 32, 256]
