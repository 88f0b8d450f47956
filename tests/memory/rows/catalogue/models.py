from uuid import uuid4

from django.db import models


class Category(models.Model):
    name = models.CharField(max_length=50)

    def __str__(self):
        return self.name


class Product(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4)
    name = models.CharField(max_length=50)
    description = models.TextField(blank=True)
    size = models.CharField(max_length=1, blank=True, choices={"S": "Small"})
    shop = models.CharField(max_length=50, null=True, default="north")  # noqa: DJ001
    is_public = models.BooleanField(default=True)
    manual = models.FileField(blank=True)
    category = models.ForeignKey(Category, models.SET_NULL, null=True, related_name="+")
    owner = models.ForeignKey(Category, models.CASCADE, null=True, related_name="+")
    tags = models.ManyToManyField(Category)

    def __str__(self):
        return self.name

    def get_absolute_url(self):
        return f"/products/{self.name.lower()}/"


class Offer(Product):
    class Meta:
        proxy = True


class Gadget(Product):
    pass


class Price(models.Model):
    pk = models.CompositePrimaryKey("code", "amount")
    code = models.CharField(max_length=50)
    amount = models.DecimalField(max_digits=6, decimal_places=2)

    def __str__(self):
        return self.code


class Variant(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="variants")
    colour = models.CharField(max_length=50)

    def __str__(self):
        return self.colour
