<?php

// An old shop: orders kept in the session, forms in GBK, and a redirect after each POST.

declare(strict_types=1);

session_start();
header('Content-Type: text/plain; charset=UTF-8');
$orders = (string) ($_SESSION['orders'] ?? '');

switch ($_SERVER['REQUEST_URI']) {
    case '/php/order':
        $_SESSION['orders'] = $orders . '[' . iconv('GBK', 'UTF-8', (string) $_POST['name']) . ']';
        header("Location: http://{$_SERVER['HTTP_HOST']}/php/cart");
        break;
    case '/php/upload':
        echo hash_file('sha256', (string) $_FILES['file']['tmp_name']);
        break;
    default:
        echo "orders:$orders";
}
